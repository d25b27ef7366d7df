# The chores of chores.rs, for an image with a shell.
# shellcheck shell=sh
set -e
write() { mkdir -p "${1%/*}" && head -c $(($2 * 1048576)) /dev/zero >"$1"; }
case $1 in
idle) exec tail -f /dev/null ;;
write) write "$2" "$3" ;;
spike) write "$2" "$3" && sleep 1 && rm "$2" ;;
scatter) mkdir -p "$2" && for index in $(seq "$3"); do echo x >"$2/$index"; done ;;
# One file is enough, and busybox's are hundreds of links to the same one.
touch) chmod 755 "$2/sh" ;;
esac
