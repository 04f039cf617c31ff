# shellcheck shell=sh
# Checks one submodule out from a repository on this machine. It runs jailed.
# Arguments: the superproject's directory, `top` or `nested`, the submodule's name and path, and the sources to try.
set -eu
cd "./$1"
depth=$2 name=$3 path=./$4
shift 4
export GIT_ALLOW_PROTOCOL=file GIT_NO_LAZY_FETCH=1 GIT_LITERAL_PATHSPECS=1

git_dir=$(git rev-parse --path-format=absolute --git-path "modules/$name")
if [ ! -e "$path/.git" ] && [ -d "$git_dir" ]; then
  # Its repository has outlived its files, and may hold work.
  printf 'gitdir: %s\n' "$git_dir" > "$path/.git"
  exec git -C "$path" checkout-index --all --index --quiet
fi

commit=$(git rev-parse --verify ":$path")
for SOURCE in "$@" ''; do
  [ -n "$SOURCE" ] || { echo "no copy on this machine has the commit $commit" >&2; exit 1; }
  ! git -C "$SOURCE" cat-file -e "$commit" 2> /dev/null || break
done
export SOURCE

if [ -e "$path/.git" ]; then
  git -C "$path" fetch --quiet --no-recurse-submodules "$SOURCE" "$commit"
  exec git -C "$path" checkout --quiet --detach "$commit"
fi

# The top level's settings are shared with the main checkout, which has made them.
[ "$depth" = top ] || git submodule --quiet init -- "$path"
ON=true git --config-env "submodule.$name.url=SOURCE" --config-env "submodule.$name.active=ON" \
  submodule --quiet update --checkout -- "$path"

# From here on it fetches and pushes as its source does.
if url=$(git -C "$SOURCE" config remote.origin.url); then
  git -C "$path" symbolic-ref --quiet --delete refs/remotes/origin/HEAD 2> /dev/null || true
  git -C "$path" fetch --quiet --prune --no-recurse-submodules "$SOURCE" '+refs/remotes/origin/*:refs/remotes/origin/*'
  git -C "$path" config remote.origin.url "$url"
fi
