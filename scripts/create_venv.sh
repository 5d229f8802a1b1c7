#!/bin/sh
# create_venv.sh DIRECTORY VERSION...
# Creates a virtual environment with the first of these Python versions that is on PATH, in pyenv
# or in uv. If none is installed, micromamba installs the first one from conda-forge.
set -eu
directory=$1
shift

for version in "$@"; do
  for python in "python$version" python3 "$(uv python find --system "$version" 2>/dev/null)"; do
    # PYENV_VERSION makes a pyenv shim resolve to this version, whatever .python-version says.
    if PYENV_VERSION=$version "$python" --version 2>/dev/null | grep -q "^Python $version\."; then
      PYENV_VERSION=$version exec "$python" -m venv --clear "$directory"
    fi
  done
done

if command -v micromamba >/dev/null; then
  prefix=$PWD/.tools/python$1
  micromamba create -q -y -p "$prefix" -c conda-forge "python=$1"
  exec "$prefix/bin/python" -m venv --clear "$directory"
fi

echo "$directory needs Python $(echo "$*" | sed 's/ / or /g'), which was not found." >&2
echo "Install it, for example with 'uv python install $1' or 'pyenv install $1'." >&2
exit 1
