#!/bin/bash
# Runs as root inside the virtual machine that run.sh boots, and nowhere else.
# shellcheck disable=SC2317  # the steps are called by name
set -uo pipefail
[[ $0 == /trial/guest.sh ]] || { echo "Run 'make systemd-trial' instead." && exit 2; }

CONFIG=/etc/speckleqc/station.yaml
DATA=/var/lib/speckleqc
TOPIC=speckleqc/line-1

property() { systemctl show --value --property "$1" speckleqc; }
says() { [[ $(property StatusText) == *"$1"* ]]; }
restarted() { [[ $(property MainPID) != "$1" && $(property ActiveState) == active ]]; }
logged() { journalctl --unit speckleqc --grep "$1" >/dev/null; }
flir_node() { find /dev/bus/usb -group flirimaging | grep .; }
install_offline() { /trial/deploy/install.sh --wheels /trial/wheels; }

eventually() {
    local deadline=$((SECONDS + 300))
    until "$@"; do
        ((SECONDS < deadline)) || return 1
        sleep 2
    done
}

send() { mosquitto_pub -q 1 -t "$TOPIC/command" -m "$1"; }
online() { mosquitto_sub -t "$TOPIC/status" -C 1 -W 5 2>/dev/null | grep -qE '"online": ?true'; }
heard() { grep -E "\"part_id\": ?\"$1\"" /run/results | grep -q "$2"; }

# Inspects a part, and expects these words in its published result.
inspect() {
    eventually online
    send "{\"command\": \"inspect\", \"part_id\": \"$1\"}"
    eventually heard "$1" "$2"
}

replay_station() {
    cat >"$CONFIG" <<END
station: line-1
data_dir: $DATA
recipe: replay.yaml
cameras:
  speckle: {type: replay, path: /trial/frames}
END
    echo '{name: replay, displacement: {limits: {max_px: 2}}}' >/etc/speckleqc/replay.yaml
}

the_installer_leads_to_a_ready_service() {
    systemctl stop mosquitto
    install_offline
    [[ $(property ActiveState) == active && $(property UnitFileState) == enabled ]]
    [[ $(</sys/module/usbcore/parameters/usbfs_memory_mb) == 1000 ]]
}

the_unit_is_clean_and_hardened() {
    [[ -z $(systemd-analyze verify speckleqc.service 2>&1) ]]
    systemd-analyze security --threshold=30 speckleqc.service | tail -1
}

without_cameras_or_broker_it_stays_up_and_says_why() {
    eventually says "PySpin, the camera's SDK, is not installed"
    eventually says "usb-MICROSCOPE-video-index0 is absent"
    eventually says "The broker at 127.0.0.1:1883 cannot be reached"
    journalctl --quiet ALARM=speckle_camera | grep PySpin >/dev/null
    sleep 40 # longer than the watchdog
    [[ $(property NRestarts) == 0 && $(property ActiveState) == active ]]
}

a_part_without_cameras_is_invalid() {
    systemctl start mosquitto
    systemd-run --quiet --property StandardOutput=file:/run/results mosquitto_sub -q 1 -t "$TOPIC/result"
    inspect no-cameras INVALID
}

# vivid is the kernel's virtual webcam.
the_sandbox_reaches_a_video_device_plugged_in_later() {
    sed -i 's|path: /dev/v4l/.*|path: /dev/video0\n    width_px: 640\n    height_px: 480|' "$CONFIG"
    systemctl reload speckleqc
    eventually says "/dev/video0 is absent"
    modprobe vivid node_types=1
    eventually logged "The microscope camera is open: video0, 640 x 480 px"
}

# A virtual USB device with FLIR's vendor id, opened from inside the unit's sandbox.
the_sandbox_reaches_a_flir_usb_device() {
    modprobe dummy_hcd
    modprobe g_serial idVendor=0x1e10
    eventually flir_node
    mkdir /run/systemd/system/speckleqc.service.d
    printf '[Service]\nExecReload=/bin/sh -c "true <>%s"\n' "$(flir_node)" \
        >/run/systemd/system/speckleqc.service.d/open.conf
    systemctl daemon-reload
    systemctl reload speckleqc
    rm -r /run/systemd/system/speckleqc.service.d
    systemctl daemon-reload
}

a_replay_station_publishes_a_pass() {
    mkdir /trial/frames
    /opt/speckleqc/current/bin/python -c '
import cv2, numpy
noise = cv2.GaussianBlur(numpy.random.default_rng(1).normal(size=(300, 300)), None, 1.2)
cv2.imwrite("/trial/frames/1.png", cv2.normalize(noise, None, 20, 235, cv2.NORM_MINMAX, cv2.CV_8U))'
    replay_station
    systemctl restart speckleqc
    eventually online
    send '{"command": "reference"}'
    inspect replayed PASS
}

a_bad_reload_keeps_the_old_settings() {
    echo "misspelt: 1" >>"$CONFIG"
    systemctl reload speckleqc
    eventually says "The new settings were refused"
    replay_station
    inspect after-reload PASS
}

it_is_restarted_after_kill_9() {
    pid=$(property MainPID)
    kill -9 "$pid"
    eventually restarted "$pid"
    inspect after-kill PASS
}

# Reading a FIFO that nobody writes to never ends.
it_is_restarted_when_an_inspection_is_stuck() {
    pid=$(property MainPID)
    mv /trial/frames/1.png /trial/1.png
    mkfifo /trial/frames/1.png
    send '{"command": "inspect", "part_id": "stuck"}'
    eventually says "[stuck]"
    mv /trial/1.png /trial/frames/1.png
    eventually restarted "$pid"
    logged "Watchdog timeout"
    eventually heard stuck INVALID
    inspect after-stuck PASS
}

it_stops_cleanly() {
    systemctl stop speckleqc
    [[ $(property Result) == success ]]
}

uninstalling_keeps_settings_and_data() {
    /trial/deploy/install.sh --uninstall
    [[ $(property LoadState) == not-found && ! -e /opt/speckleqc && -f $CONFIG && -f $DATA/station.db ]]
}

an_upgrade_from_the_first_release_keeps_settings_and_data() {
    rm -r "$DATA"
    /trial/first/deploy/install.sh --wheels /trial/first/wheels
    eventually online
    send '{"command": "reference"}'
    inspect before-upgrade PASS
    pid=$(property MainPID) settings=$(sha256sum /etc/speckleqc/*) version=$(speckleqc --version)
    install_offline
    restarted "$pid"
    [[ $(sha256sum /etc/speckleqc/*) == "$settings" && $(speckleqc --version) != "$version" ]]
    [[ $(echo /opt/speckleqc/release-*) == "$(readlink /opt/speckleqc/current)" ]]
    inspect after-upgrade PASS # against the old reference
    heard before-upgrade '"id":1,'
    heard after-upgrade '"id":2,'
    speckleqc history "$CONFIG" | grep '^2 results: 2 PASS' >/dev/null
    mosquitto_sub -t "$TOPIC/status" -C 1 | grep -F '"alarms":[]' | grep -F '"gaps":[]' >/dev/null
}

echo "127.0.0.1 localhost" >/etc/hosts
failed=0
for step in \
    the_installer_leads_to_a_ready_service \
    the_unit_is_clean_and_hardened \
    without_cameras_or_broker_it_stays_up_and_says_why \
    a_part_without_cameras_is_invalid \
    the_sandbox_reaches_a_video_device_plugged_in_later \
    the_sandbox_reaches_a_flir_usb_device \
    a_replay_station_publishes_a_pass \
    a_bad_reload_keeps_the_old_settings \
    it_is_restarted_after_kill_9 \
    it_is_restarted_when_an_inspection_is_stuck \
    it_stops_cleanly \
    uninstalling_keeps_settings_and_data \
    an_upgrade_from_the_first_release_keeps_settings_and_data; do
    (
        set -e
        "$step"
    )
    # shellcheck disable=SC2181  # inside a condition, set -e would be ignored
    if (($? == 0)); then
        echo "ok      ${step//_/ } (at $SECONDS s)"
    else
        echo "FAILED  ${step//_/ } (at $SECONDS s): $(property StatusText)"
        journalctl --unit speckleqc --no-pager --lines 25
        failed=1
    fi
done
((failed)) || echo "The trial passed."
