#!/usr/bin/env bash
# A wheel built here, and an install from git, each run the demo from another folder.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
unset OPENAI_API_KEY PYTHONPATH

"$root/.venv/bin/python" -m build --wheel --outdir dist "$root" >/dev/null
"$root/.venv/bin/python" -m venv venv
for source in dist/*.whl "git+file://$root"; do
    venv/bin/pip install -q -c "$root/constraints.txt" "$source"
    venv/bin/memwell demo >demo.txt
    grep -q MongoDB demo.txt
    # Without the extra, the error must say how to get it.
    if venv/bin/memwell --url db --embeddings local search ada tea 2>error.txt; then exit 1; fi
    grep -q 'local\]' error.txt
    echo "The demo ran from $source"
    venv/bin/pip uninstall -q -y memwell
done
