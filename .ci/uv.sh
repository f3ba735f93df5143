# Sourced. It sets $uv, which installs in seconds what takes pip minutes.
make --silent .venv/created
uv=$PWD/.venv/bin/uv
[ -x "$uv" ] || .venv/bin/python -m pip install --quiet --disable-pip-version-check uv

# uv compiles nothing, and the tests start hundreds of processes. The first compiles for the rest.
unset PYTHONDONTWRITEBYTECODE
