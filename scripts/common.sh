# shellcheck shell=bash
# What the scripts share: installing packages and building. All that it prints goes to standard error.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd -P)
build=$root/build

say() {
  printf '%s: %s\n' "${0##*/}" "$*" >&2
}

# Prints the packages that packages.txt lists under the given jobs.
packages_for() {
  awk -v jobs=" $* " '
    /^\[/ { wanted = index(jobs, " " substr($1, 2, length($1) - 2) " "); next }
    wanted && /^[^#]/ { print $1 }' "$root/scripts/packages.txt"
}

as_root() {
  if ((EUID == 0)); then "$@"; else command -v sudo >/dev/null && sudo "$@"; fi
}

# Installs what the given jobs lack. Where that fails it goes on, since the tools may have come from elsewhere.
install_packages() {
  local wanted installed package missing=()
  mapfile -t wanted < <(packages_for "$@")
  if ! command -v dpkg-query >/dev/null; then
    [[ -f $build/build.ninja ]] || say "this is not Debian or Ubuntu; make sure of the equivalents of: ${wanted[*]}"
    return
  fi
  installed=$(dpkg-query --show --showformat '${db:Status-Status} ${Package}\n' "${wanted[@]}" 2>/dev/null || true)
  for package in "${wanted[@]}"; do
    [[ $'\n'$installed$'\n' == *$'\n'"installed $package"$'\n'* ]] || missing+=("$package")
  done
  ((${#missing[@]} > 0)) || return 0

  say "installing the missing packages: ${missing[*]}"
  as_root true >&2 && {
    as_root apt-get update -qq || true
    as_root env DEBIAN_FRONTEND=noninteractive \
      apt-get install -qq -y --no-install-recommends -o DPkg::Lock::Timeout=300 "${missing[@]}"
  } >&2 </dev/null && return

  advice="packages are missing. Have root run this line, then try again:
apt-get update && apt-get install -y --no-install-recommends ${missing[*]}"
  say "$advice"
  trap '(($? == 0)) || say "$advice"' EXIT # once more, below the errors that follow from it
}

# Brings build/ to the Meson options given, and to those in $SAMEBITS_MESON_OPTIONS. Tests are off until asked for.
configure() {
  local extra stamp=$build/.checkout
  read -ra extra <<<"${SAMEBITS_MESON_OPTIONS:-}"
  set -- "$@" "${extra[@]}"
  if [[ -f $stamp && $(<"$stamp") != "$root" ]]; then
    say "the checkout has moved; building afresh"
    rm -rf "$build"
  fi
  if [[ ! -f $build/build.ninja ]]; then
    meson setup "$build" "$root" -Dtests=false "$@" || return
  elif (($# > 0)) && ! grep -qsxF -- "$*" "$build/.options"; then
    meson configure "$build" "$@" || return
  fi
  (($# == 0)) || printf '%s\n' "$*" >"$build/.options"
  [[ -f $stamp ]] || printf '%s\n' "$root" >"$stamp"
}

# Usage: build_target NINJA_TARGET [MESON_OPTION...]. Silent when there is nothing to do. Concurrent calls take turns.
build_target() (
  local target=$1
  shift
  exec >&2 </dev/null 9<"$root/meson.build"
  flock 9 || true
  configure "$@" || return
  [[ $(ninja -C "$build" -n "$target" 2>&1) == *"no work to do"* ]] || ninja -C "$build" "$target"
)
