# Serves one connection on a device. The host sends this text to `sh`, then `serve FOLDER`.
#
# A request is a line with a size, then a tar archive of that size, which holds the script `job`.
# The reply is the line `runparity done STATUS SIZE`, then an archive of the folder `out`.
# Either side sends only when the other waits, so a tool that reads ahead loses nothing.

# What a connection left when the power failed, or when its shell was killed.
sweep() {
    for old in "$1"/runparity-device.*; do
        [ -O "$old" ] && [ ! -L "$old" ] && [ -f "$old/owner" ] || continue
        read -r owner_pid owner_host <"$old/owner"
        [ "$owner_host" = "$host" ] || continue
        kill -0 "$owner_pid" 2>/dev/null && ! grep -qs zombie "/proc/$owner_pid/status" ||
            rm -rf "$old"
    done
}

leave() {
    trap '' HUP INT PIPE TERM
    if [ -n "$running" ] && [ ! -e "$scratch/finished" ]; then
        kill -s KILL "$running" 2>/dev/null
        kill -s KILL -- "-$running" 2>/dev/null
        wait "$running" 2>/dev/null
    fi
    cd / && rm -rf "$scratch"
}

serve() {
    base=${1:-${TMPDIR:-/tmp}}
    case $base in
    "~" | "~/"*) base=$HOME${base#"~"} ;;
    /*) ;;
    *) base=$PWD/$base ;;
    esac
    for tool in head tar wc mktemp; do
        command -v "$tool" >/dev/null || { echo "runparity unfit it has no $tool"; exit 1; }
    done
    # Process ids mean something only within one namespace of one machine.
    host="$(uname -n)/$(readlink /proc/self/ns/pid 2>/dev/null)"
    sweep "$base"
    scratch=$(mktemp -d "$base/runparity-device.XXXXXX") ||
        { echo "runparity unfit no folder can be made in the one that is set"; exit 1; }
    running=
    trap leave EXIT
    trap 'exit 1' HUP INT PIPE TERM
    cd "$scratch" && echo "$$ $host" >owner && mkdir tmp || exit 1
    export TMPDIR="$scratch/tmp" XDG_CACHE_HOME="$scratch/tmp"
    ulimit -c 0
    detached=$(command -v setsid)
    printf '\nrunparity ready\n'
    # A job runs in the background, so that this `read` notices when the host has gone.
    while read -r size; do
        running=
        rm -rf in out finished && mkdir out || exit 1
        head -c "$size" | { tar xf -; status=$?; cat >/dev/null; exit "$status"; } || exit 1
        $detached sh -c '
            sh ./job >out/stdout 2>out/stderr
            status=$?
            tar cf reply out && : >finished || { kill "$1"; exit; }
            echo runparity done "$status" $(wc -c <reply)
            cat reply' job $$ </dev/null &
        running=$!
    done
    exit
}
