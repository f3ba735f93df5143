# Sourced. `serve EGM` starts that command's service until the script ends, and sets $url.
scratch=$(mktemp -d)
server=
trap '[ -z "$server" ] || { kill "$server"; wait "$server"; }; rm -rf "$scratch"' EXIT

serve() {
  "$1" serve --port 0 --data-dir "$scratch/data" >"$scratch/log" 2>&1 &
  server=$!
  for _ in $(seq 300); do
    url=$(sed -n 's/^egm is ready at \([^,]*\),.*/\1/p' "$scratch/log")
    [ -z "$url" ] || return 0
    sleep 0.2
  done
  cat "$scratch/log"
  return 1
}
