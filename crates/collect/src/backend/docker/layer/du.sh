# Answers `facts` and `total` with lines that end in `end`. A `list` runs beside them, so that totals
# go on meanwhile: its lines start with `L`, and end in `listed`. The arguments are a file that must
# be in the layer, and then the directories to read, the layer first. It needs only sh and du; df,
# where there is one, tells the free space.
# shellcheck shell=sh
marker=$1
shift
layer=$1
print() { [ ! -r "$2" ] || while IFS= read -r line; do printf '%s %s\n' "$1" "$line"; done <"$2"; }

# Each entry, marked: d or f for its kind, then i if our own root, the image, has its path.
list() {
  du -axk "$@" 2>/dev/null | while IFS= read -r line; do
    path=/${line#*/}
    if [ -d "$path" ] && [ ! -L "$path" ]; then kind=d; else kind=f; fi
    if [ "$path" = "$layer" ] || [ -e "${path#"$layer"}" ]; then origin=i; else origin=n; fi
    printf 'L%s%s %s\n' "$kind" "$origin" "$line"
  done
  echo listed
}

while read -r request; do
  case $request in
  facts)
    [ -e "$layer/$marker" ] || echo unmarked
    print mount /proc/self/mountinfo
    print metacopy /sys/module/overlay/parameters/metacopy
    echo end
    ;;
  total)
    du -sxk "$@" 2>&1
    df -Pk "$layer" 2>/dev/null | while read -r _ _ _ free _; do echo "free $free"; done
    echo end
    ;;
  list) list "$@" & ;;
  esac
done
