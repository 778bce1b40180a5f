#!/bin/bash
# Installs, upgrades or removes the speckleqc service. Settings and data are never changed.
set -euo pipefail
shopt -s nullglob
umask 022

DEPLOY=$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")
PREFIX=/opt/speckleqc
CONFIG=/etc/speckleqc
STATE=/var/lib/speckleqc
CACHE=/var/cache/speckleqc
UNIT=/etc/systemd/system/speckleqc.service
RULES=/etc/udev/rules.d/70-speckleqc.rules
USB_MEMORY=/etc/tmpfiles.d/speckleqc-usb.conf
COMMAND=/usr/local/bin/speckleqc

usage() {
    cat <<END
Usage: sudo $0 [--pyspin WHEEL] [--wheels FOLDER]    install or upgrade
       sudo $0 --uninstall                           keeps $CONFIG and $STATE
       $0 --make-wheels FOLDER                       prepare for a PC with no network

  --pyspin WHEEL    the spinnaker_python wheel that came with the Spinnaker SDK; kept for upgrades
  --wheels FOLDER   install from this folder alone
  --python PROGRAM  by default the one that the PySpin wheel is for, or else python3
END
}

fail() {
    echo "install.sh: $*" >&2
    exit 2
}

has_systemd() { [[ -d /run/systemd/system ]]; } # not while an image is being built

read_options() {
    action=install_service pyspin='' wheels='' python=''
    while (($#)); do
        case $1 in
        --pyspin | --wheels | --make-wheels | --python) [[ -n ${2-} ]] || fail "$1 needs a value. See --help." ;;&
        --pyspin) pyspin=$(realpath -m -- "$2") && shift ;;
        --wheels) wheels=$(realpath -m -- "$2") && shift ;;
        --make-wheels) action=make_wheels wheels=$(realpath -m -- "$2") && shift ;;
        --python) python=$2 && shift ;;
        --uninstall) action=uninstall ;;
        -h | --help) usage && exit ;;
        *) fail "Unknown option $1. See --help." ;;
        esac
        shift
    done
}

# The vendor builds PySpin for Python 3.10 with numpy 1, and for 3.12 with numpy 2.
numpy_for_minor() {
    if (($1 == 10)); then echo 'numpy<2'; else echo 'numpy>=2'; fi
}

choose_python() {
    local kept=("$PREFIX"/current/spinnaker_python-*.whl) wanted='' minor
    pyspin=${pyspin:-${kept[0]-}}
    if [[ $pyspin ]]; then
        [[ -f $pyspin && ${pyspin##*/} =~ ^spinnaker_python-.*-cp3([0-9]+)-.*\.whl$ ]] ||
            fail "$pyspin is not a spinnaker_python wheel. Unpack the vendor's archive and name the .whl file in it."
        wanted=${BASH_REMATCH[1]}
    fi
    python=${python:-python3${wanted:+.$wanted}}
    minor=$("$python" -c 'import sys; print(sys.version_info.minor)' 2>/dev/null) ||
        fail "$python is not installed. Use the PySpin wheel for this system's Python, or name one with --python."
    ((minor >= 10)) || fail "$python is Python 3.$minor, and 3.10 or later is needed. Name one with --python."
    [[ $minor == "${wanted:-$minor}" ]] || fail "The PySpin wheel is for Python 3.$wanted, but $python is 3.$minor."
    numpy=$(numpy_for_minor "$minor")
}

# pip builds inside the folder that it is given, so it gets a copy.
copy_source() {
    [[ -f $DEPLOY/../setup.cfg ]] || fail "The source is not beside $DEPLOY. Run this from a clone, or give --wheels."
    mkdir "$scratch/source"
    cp -r "$DEPLOY"/../{daemon,models,config,setup.cfg,pyproject.toml,README.md} "$scratch/source"
}

make_wheels() {
    choose_python
    copy_source
    "$python" -m venv "$scratch/venv"
    "$scratch/venv/bin/pip" wheel --quiet --use-pep517 --wheel-dir "$wheels" "$scratch/source[systemd]" "$numpy" pip
    echo "Take $wheels and $DEPLOY to a PC with the same system, and run install.sh --wheels there."
}

# Each release has a folder of its own, so that a failed upgrade leaves the running one as it was.
build_release() {
    local pips=() sources=()
    mkdir -p "$PREFIX"
    release=$(mktemp -d "$PREFIX/release-XXXXXX")
    unfinished=$release
    chmod 755 "$release"
    if [[ $wheels ]]; then
        pips=("$wheels"/pip-*.whl) # Ubuntu's Python comes without pip
        sources=(--no-index --find-links "$wheels" 'speckleqc[systemd]')
    else
        copy_source
        apt-get update -qq
        apt-get install -y -qq python3-venv python3-dev gcc pkg-config libsystemd-dev
        sources=("$scratch/source[systemd]")
    fi
    if [[ $pyspin ]]; then
        install -m 644 "$pyspin" "$release"
        sources+=("$pyspin")
    fi
    "$python" -m venv ${pips[0]:+--without-pip} "$release"
    PYTHONPATH=${pips[0]-} "$release/bin/python" -m pip install --quiet --no-cache-dir --use-pep517 \
        "$numpy" "${sources[@]}"
}

add_user() {
    groupadd --system --force flirimaging
    id speckleqc &>/dev/null ||
        useradd --system --user-group --home-dir "$CACHE" --no-create-home --shell /usr/sbin/nologin speckleqc
    usermod --append --groups video,flirimaging speckleqc
    for folder in "$STATE" "$CACHE"; do
        [[ -d $folder ]] || install -d -m 750 -o speckleqc -g speckleqc "$folder"
    done
}

add_settings() {
    [[ -e $CONFIG/station.yaml ]] && return
    local videos=(/dev/v4l/by-id/*-video-index0) station
    install -d -m 750 -g speckleqc "$CONFIG"
    [[ -e $CONFIG/recipe.yaml ]] || install -m 644 "$DEPLOY/recipe.yaml" "$CONFIG"
    station=$(<"$DEPLOY/station.yaml")
    if ((${#videos[@]} == 1)); then
        echo "Taking the only video device as the microscope: ${videos[0]}"
        station=${station/\/dev\/v4l\/by-id\/usb-MICROSCOPE-video-index0/"${videos[0]}"}
    fi
    echo "$station" >"$CONFIG/station.yaml"
}

as_service() {
    runuser -u speckleqc -- env --chdir=/ HOME="$CACHE" NUMBA_CACHE_DIR="$CACHE/numba" "$@"
}

# The SDK is loaded but not started, because starting it can stop the stream of a running station.
check_imports() {
    as_service "$release/bin/python" -c 'import speckleqc.service.daemon, speckleqc.cameras.driver_main' ||
        fail "This release's packages do not load, so it was not installed. The lines above say which."
    [[ $pyspin ]] || return 0
    as_service timeout 120 "$release/bin/python" -c 'from speckleqc.cameras.flir.spinnaker import import_sdk; import_sdk()' ||
        fail "PySpin fails to load, so this release was not installed. Install the Spinnaker SDK, and give" \
            "--pyspin the wheel of exactly the SDK's version."
}

install_service() {
    choose_python
    if [[ $wheels ]]; then
        local ours=("$wheels"/speckleqc-*.whl)
        ((${#ours[@]})) || fail "$wheels holds no speckleqc wheel. Fill it with --make-wheels on a PC with a network."
    fi
    need_root
    echo "Installing the packages"
    build_release
    add_user
    add_settings
    check_imports
    as_service "$release/bin/speckleqc" check "$CONFIG/station.yaml" ||
        fail "This release cannot run those settings, so it was not installed. Correct them and run this again."
    echo "Compiling the kernels"
    as_service rm -rf "$CACHE/numba"
    as_service "$release/bin/python" -c 'from speckleqc.tracker import warm_up; warm_up()'
    switch_release
    [[ $pyspin ]] || echo "PySpin is not installed, so a FLIR camera cannot open. Run this again with --pyspin."
    echo "Installed. Next: systemctl status speckleqc, and sudo speckleqc doctor $CONFIG/station.yaml"
}

switch_release() {
    local start=try-restart # an upgrade leaves a stopped or disabled station so
    [[ -e $UNIT ]] || start=start
    ln -sfn "$release" "$PREFIX/current"
    unfinished=''
    ln -sfn "$PREFIX/current/bin/speckleqc" "$COMMAND"
    install -D -m 644 "$DEPLOY/speckleqc.service" "$UNIT"
    install -D -m 644 "$DEPLOY/70-speckleqc.rules" "$RULES"
    install -D -m 644 "$DEPLOY/speckleqc-usb.conf" "$USB_MEMORY"
    [[ $start == try-restart ]] || systemctl enable --quiet speckleqc
    if has_systemd; then
        systemd-tmpfiles --create "$USB_MEMORY"
        udevadm control --reload
        udevadm trigger --settle --subsystem-match=usb --attr-match=idVendor
        systemctl daemon-reload
        systemctl "$start" speckleqc || fail "The service did not start. See: journalctl -u speckleqc"
    fi
    for old in "$PREFIX"/release-*; do
        [[ $old == "$release" ]] || rm -rf "$old"
    done
}

uninstall() {
    need_root
    if [[ -e $UNIT ]]; then
        if has_systemd; then systemctl stop speckleqc; fi
        systemctl disable --quiet speckleqc
    fi
    rm -rf "$UNIT" "$RULES" "$USB_MEMORY" "$COMMAND" "$PREFIX" "$CACHE"
    if has_systemd; then systemctl daemon-reload; fi
    echo "Removed. Kept: $CONFIG, $STATE and the user speckleqc, who owns the data."
}

need_root() {
    ((EUID == 0)) || fail "This needs root. Run it with sudo."
}

main() {
    read_options "$@"
    scratch=$(mktemp -d) unfinished=''
    trap 'rm -rf "$scratch" ${unfinished:+"$unfinished"}' EXIT
    "$action"
}

[[ ${BASH_SOURCE[0]} != "$0" ]] || main "$@" # the tests and the Makefile read only the functions
