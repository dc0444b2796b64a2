# Sourced by the other scripts. `use_venv [EXTRAS]` goes to the checkout's root and activates a
# virtual environment that holds idledger, those extras (such as test,lint) and pinned versions.
# IDLEDGER_VENV names its folder, IDLEDGER_LOCK the pins, and PYTHON the interpreter.

use_venv() {
    cd "$(dirname "${BASH_SOURCE[0]}")/.." || exit
    local extras=${1:-} venv=${IDLEDGER_VENV:-.venv} lock=${IDLEDGER_LOCK:-requirements/pinned.txt}
    local stamp="$venv/installed-$extras" python wanted

    if ! "$venv/bin/python" -c 'import pip' 2>/dev/null; then
        python=$(find_python) || exit
        echo "Making a virtual environment in $venv" >&2
        "$python" -m venv "$venv"
    fi
    VIRTUAL_ENV=$(cd "$venv" && pwd)
    export VIRTUAL_ENV PATH="$VIRTUAL_ENV/bin:$PATH"

    # The install links each source file, so edits show at once, but a new file needs another.
    wanted=$({ pwd; cat pyproject.toml "$lock"; source_files; } | cksum)
    if ! grep -qsxF "$wanted" "$stamp" || ! python -c 'import idledger.api' 2>/dev/null; then
        echo "Installing idledger${extras:+[$extras]} at the versions in $lock" >&2
        python -m pip install --quiet --disable-pip-version-check --constraint "$lock" \
            --editable ".${extras:+[$extras]}" --config-settings editable_mode=strict >&2
        echo "$wanted" > "$stamp"
    fi
}

find_python() {
    local python
    for python in ${PYTHON:-python3 python3.14 python3.13 python3.12 python3.11}; do
        if "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; then
            echo "$python"
            return
        fi
    done
    echo "idledger needs Python 3.11 or later: install it, or set PYTHON to its path" >&2
    return 1
}

source_files() {
    find api ledger projections -type f -not -name '*.pyc' | sort
}
