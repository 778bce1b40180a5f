#!/bin/bash
# Boots Debian in QEMU with no network, and there runs guest.sh, which installs the service and tries it.
# Needs root on Debian 12, and the packages
#   qemu-system-x86 debootstrap e2fsprogs python3-venv python3-dev gcc pkg-config libsystemd-dev
# ACCEL=kvm is much faster, where KVM works.
set -euo pipefail

HERE=$(dirname "$(readlink -f "$0")")
WORK=${XDG_CACHE_HOME:-$HOME/.cache}/speckleqc-trial
ROOT=$WORK/debian
FIRST_RELEASE=8636bd795c0d2e467bf13d313b975219eceb1ac7 # 0.1.0
PACKAGES=systemd,systemd-sysv,udev,dbus,kmod,linux-image-amd64,python3,mosquitto,mosquitto-clients

if [[ ! -d $ROOT ]]; then
    rm -rf "$ROOT.part"
    mkdir -p "$WORK"
    debootstrap --variant=minbase --include="$PACKAGES" bookworm "$ROOT.part"
    mv "$ROOT.part" "$ROOT"
fi

rm -rf "$ROOT/trial"
mkdir -p "$ROOT/trial/first"
git -C "$HERE/../.." archive "$FIRST_RELEASE" | tar -x -C "$ROOT/trial/first"
cp -r "$HERE/../../deploy" "$HERE/guest.sh" "$ROOT/trial"
# Debian's own Python, as some wheels depend on the last part of its version.
"$HERE/../../deploy/install.sh" --python /usr/bin/python3.11 --make-wheels "$ROOT/trial/wheels"
"$ROOT/trial/first/deploy/install.sh" --python /usr/bin/python3.11 --make-wheels "$ROOT/trial/first/wheels"
cat >"$ROOT/etc/systemd/system/trial.service" <<END
[Unit]
Requires=multi-user.target
After=multi-user.target
SuccessAction=poweroff
FailureAction=poweroff

[Service]
Type=oneshot
ExecStart=/trial/guest.sh
StandardOutput=file:/dev/ttyS1
END
rm -f "$WORK/disk.img"
mke2fs -q -t ext4 -d "$ROOT" "$WORK/disk.img" 8G

qemu-system-x86_64 -accel "${ACCEL:-tcg}" -cpu Westmere -smp 2 -m 3G -nic none -device qemu-xhci \
    -display none -monitor none -no-reboot -serial "file:$WORK/console.log" -serial stdio \
    -drive "file=$WORK/disk.img,format=raw,if=virtio,cache=unsafe" \
    -kernel "$ROOT/vmlinuz" -initrd "$ROOT/initrd.img" \
    -append "root=/dev/vda rw console=ttyS0 panic=-1 mitigations=off systemd.unit=trial.service" \
    </dev/null | tee "$WORK/trial.log"
grep -q '^The trial passed' "$WORK/trial.log"
