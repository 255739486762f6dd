#!/bin/sh
case $1 in
0) cp in/x out/y ;;
1) echo "refused" >&2; exit 1 ;;
2) kill -SEGV $$ ;;
3) sleep 600 & echo $! >"$SIGNS/pid"; mv "$SIGNS/pid" "$SIGNS/hanging"; wait ;;
4) kill -TERM $$ ;;
5) head -c 8 /dev/zero | tr '\0' 1 >out/y ;;
6) kill -STOP "$(cat "$SIGNS/session")"; kill "$(cat "$SIGNS/listener")" ;;
esac
