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

# Usage: build_sanitized address|thread|fuzz NINJA_TARGET. Builds with clang in a folder of its own, which becomes $build.
build_sanitized() {
  local options
  # The tests are short, so optimising would cost them more time than it saves.
  case $1 in
    address) options=("-Db_sanitize=address,undefined" -Doptimization=0) ;;
    thread) options=(-Db_sanitize=thread -Doptimization=0) ;;
    fuzz) options=("-Db_sanitize=address,undefined" -Doptimization=1 -Dfuzz=true) ;;
  esac
  install_packages run test sanitize
  build=$root/build-$1
  CXX=clang++ SAMEBITS_MESON_OPTIONS='' build_target "$2" -Dtests=true -Db_lundef=false "${options[@]}" \
    "-Dcpp_args=-gline-tables-only -fno-sanitize-recover=all -D_GLIBCXX_ASSERTIONS"
}

# Debian's own Python comes first, since that is the one with python3-pytest.
pytest_python() {
  if /usr/bin/python3 -c 'import pytest' 2>/dev/null; then echo /usr/bin/python3; else echo python3; fi
}

run_pytest() {
  "$(pytest_python)" -m pytest -q "$@"
}

# Most tests of the command keep only one core busy.
run_pytest_side_by_side() {
  local workers=()
  "$(pytest_python)" -c 'import xdist' 2>/dev/null && workers=(--numprocesses "$(nproc)" --maxprocesses 4)
  run_pytest "${workers[@]}" "$@"
}

# Usage: install_requirements VENV FILE. uv is several times faster, but only pip knows a mirror that pip.conf names.
install_requirements() {
  [[ -x $1/bin/pip ]] || python3 -m venv "$1" || return
  local pip=("$1/bin/python" -m pip install --quiet --disable-pip-version-check --upgrade)
  local uv=("$1/bin/uv" pip install --quiet --upgrade --compile-bytecode --python "$1/bin/python")
  "${pip[@]}" uv >&2 && "${uv[@]}" -r "$2" >&2 && return
  "${pip[@]}" -r "$2" >&2
}
