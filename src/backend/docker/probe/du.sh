# Answers each request with lines that end in `end`. The arguments are the directories to read,
# the layer first. It needs only sh and du; df, where there is one, tells the free space.
# shellcheck shell=sh
layer=$1
while read -r request; do
  case $request in
  total)
    du -sxk "$@" 2>&1
    df -Pk "$layer" 2>/dev/null | while read -r _ _ _ free _; do echo "free $free"; done
    ;;
  list)
    # Each entry, marked: d or f for its kind, then i if our own root, the image, has its path.
    du -axk "$@" 2>/dev/null | while IFS= read -r line; do
      path=/${line#*/}
      if [ -d "$path" ] && [ ! -L "$path" ]; then kind=d; else kind=f; fi
      if [ "$path" = "$layer" ] || [ -e "${path#"$layer"}" ]; then origin=i; else origin=n; fi
      printf '%s%s %s\n' "$kind" "$origin" "$line"
    done
    ;;
  esac
  echo end
done
