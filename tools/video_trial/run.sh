#!/bin/bash
# Boots Debian's kernel in QEMU, and there runs tests/cameras/video_trial.py on the virtual webcam vivid.
# The guest has no network and sees this PC's files read-only. Its arguments go to pytest.
# Needs Debian on x86-64, and the packages qemu-system-x86 busybox-static kmod v4l-utils xz-utils.
# KERNEL names another kernel package. ACCEL=kvm is much faster, where KVM works.
set -euo pipefail
PATH=$PATH:/usr/sbin

PROJECT=$(readlink -f "$(dirname "$0")/../..")
WORK=${XDG_CACHE_HOME:-$HOME/.cache}/speckleqc-video-trial
KERNEL=${KERNEL:-$(apt-cache depends linux-image-amd64 | awk '/Depends:/ { print $2; exit }')}
VERSION=${KERNEL#linux-image-}
ROOT=$WORK/$VERSION

if [[ ! -d $ROOT ]]; then
    rm -rf "$ROOT.part"
    mkdir -p "$ROOT.part"
    (cd "$ROOT.part" && apt-get download -qq "$KERNEL" && dpkg -x ./*.deb . && rm ./*.deb)
    [[ -e $ROOT.part/lib ]] || ln -s usr/lib "$ROOT.part/lib"
    depmod --basedir "$ROOT.part" "$VERSION"
    mv "$ROOT.part" "$ROOT"
fi

# The initial RAM disk holds only what mounts this PC's files.
rm -rf "$WORK/initrd"
mkdir -p "$WORK/initrd/host"
cp "$(command -v busybox)" "$WORK/initrd"
{
    echo '#!/busybox sh'
    for module in $(modprobe -d "$ROOT" -S "$VERSION" -aD virtio_pci 9pnet_virtio 9p | awk '$1 == "insmod" && !seen[$2]++ { print $2 }'); do
        xz --decompress --force --stdout "$module" >"$WORK/initrd/${module##*/}.ko"
        echo "/busybox insmod /${module##*/}.ko"
    done
    cat <<END
/busybox mount -t 9p -o trans=virtio,ro,cache=loose,msize=512000 host /host
/busybox mount -t proc proc /host/proc
/busybox mount -t sysfs sys /host/sys
/busybox mount -t devtmpfs dev /host/dev
/busybox mount -t tmpfs run /host/run
export PATH=/usr/sbin:/usr/bin TMPDIR=/run PYTHONDONTWRITEBYTECODE=1 MODPROBE_OPTIONS='-d $ROOT'
export HYPOTHESIS_STORAGE_DIRECTORY=/run/hypothesis
/busybox uname -sr
/busybox chroot /host /usr/bin/env --chdir='$PROJECT' .venv/bin/pytest -v --color=no -p no:cacheprovider \
    tests/cameras/video_trial.py ${*@Q} && echo The trial passed
/busybox poweroff -f
END
} >"$WORK/initrd/init"
chmod +x "$WORK/initrd/init"
(cd "$WORK/initrd" && find . | busybox cpio -o -H newc >../initrd.img)

qemu-system-x86_64 -accel "${ACCEL:-tcg}" -cpu Westmere -m 2G -nic none \
    -display none -monitor none -no-reboot -serial stdio \
    -virtfs local,path=/,mount_tag=host,security_model=none,readonly=on,multidevs=remap \
    -kernel "$ROOT/boot/vmlinuz-$VERSION" -initrd "$WORK/initrd.img" \
    -append "console=ttyS0 quiet panic=-1 mitigations=off" </dev/null | tee "$WORK/trial.log"
grep -q '^The trial passed' "$WORK/trial.log"
