#!/bin/sh
# Installs into TOOLS all that the `peers` tests and the linters run, and links it in TOOLS/bin.
# With a NAME after TOOLS it installs only that part, such as redis or node.
# Needs apt-get, python3 with venv, npm and micromamba, but not root. A second run does nothing.
set -eu

here=$(dirname "$(realpath "$0")")
mkdir -p "${1:?usage: $0 TOOLS [NAME]}/bin"
tools=$(realpath "$1")

# apt-get with its lists and cache in the present folder.
local_apt() {
    mkdir -p lists/partial cache/archives/partial
    apt-get -qq -o "Dir::State::Lists=$PWD/lists" -o "Dir::Cache=$PWD/cache" \
        -o "APT::Sandbox::User=$(id -un)" -o Debug::NoLocking=1 "$@"
}

# Packages are unpacked, not installed: installing Prometheus would start it as a system service.
unpack_downloads() {
    find . -name '*.deb' -exec dpkg-deb --extract {} . ';' -delete
    rm -r lists cache
}

install_debian() {
    local_apt update
    local_apt download prometheus prometheus-redis-exporter shellcheck nutcracker libyaml-0-2
    # From Debian 13 on, promtool has a package of its own.
    dpkg-deb --contents prometheus_*.deb | grep bin/promtool >/dev/null ||
        local_apt download promtool
    # Chromium needs many libraries; this adds those that the machine lacks.
    local_apt install --download-only --reinstall --no-install-recommends --yes \
        chromium-headless-shell chromium-common
    unpack_downloads
    for program in prometheus promtool prometheus-redis-exporter shellcheck; do
        ln -sf "../debian/usr/bin/$program" ../bin
    done
    libraries=$(dirname "$PWD"/usr/lib/*/libyaml-0.so.2)
    for program in usr/sbin/nutcracker usr/lib/chromium/chromium-headless-shell; do
        printf '#!/bin/sh\nLD_LIBRARY_PATH="%s" exec "%s" "$@"\n' \
            "$libraries:$libraries/pulseaudio" "$PWD/$program" >"../bin/${program##*/}"
        chmod +x "../bin/${program##*/}"
    done
}

# Sidekiq, parts of Rails, and as much of Ruby as the machine lacks.
install_ruby() {
    local_apt update
    local_apt install --download-only --reinstall --no-install-recommends --yes \
        ruby-actioncable ruby-activesupport ruby-minitest ruby-sidekiq
    unpack_downloads
    gems='rubygems-integration/[^/]+/(gems/[^/]+/lib|extensions(/[^/]+){3})'
    modules=$(find "$PWD/usr" -type d -regextype posix-extended \
        -regex ".*/(ruby/(vendor_ruby|[0-9.]+)|$gems)" -printf '%p:')
    cat >../bin/debian-ruby <<END
#!/bin/sh
export PATH="$PWD/usr/bin:\$PATH" LD_LIBRARY_PATH="$PWD/usr/lib/$(uname -m)-linux-gnu"
export RUBYLIB="${modules%:}" GEM_PATH="$PWD/usr/share/rubygems-integration/all:"
exec ruby "\$@"
END
    chmod +x ../bin/debian-ruby
}

# phpredis, Symfony, Laravel, and as much of PHP as the machine lacks.
install_php() {
    local_apt update
    local_apt install --download-only --reinstall --no-install-recommends --yes php-cli php-redis \
        php-laravel-framework php-symfony-cache php-symfony-lock php-symfony-messenger \
        php-symfony-redis-messenger
    unpack_downloads
    echo "include_path = $PWD/usr/share/php:/usr/share/php" >php.ini
    for extension in ctype igbinary mbstring posix redis tokenizer; do
        find "$PWD/usr/lib/php" /usr/lib/php -name "$extension.so" \
            -printf 'extension = %p\n' -quit >>php.ini
    done
    cat >../bin/debian-php <<END
#!/bin/sh
export LD_LIBRARY_PATH="$PWD/usr/lib/$(uname -m)-linux-gnu" PHP_INI_SCAN_DIR=
exec "$(find "$PWD/usr/bin" /usr/bin -name 'php[0-9]*' -print -quit)" -c "$PWD/php.ini" "\$@"
END
    chmod +x ../bin/debian-php
}

# Stands in for the image debian:bookworm-slim, so that no registry is needed. Its only source of
# packages is a folder inside it, so that no network is either. Needs root and mmdebstrap.
install_base() {
    cat >offline.sh <<'END'
set -eu
mkdir -p /packages/partial && cd /packages
apt-get -qq -o Dir::Cache::Archives=/packages install --download-only redis-sentinel
for file in *.deb; do
    mv "$file" "${file%%_*}.deb" && file=${file%%_*}.deb
    dpkg-deb --field "$file"
    printf 'Filename: ./%s\nSize: %s\n' "$file" "$(stat --format %s "$file")"
    printf 'SHA256: %.64s\n\n' "$(sha256sum "$file")"
done >Packages
echo 'deb [trusted=yes] file:/packages ./' >/etc/apt/sources.list
END
    # shellcheck disable=SC2016 # mmdebstrap gives each hook the folder
    mmdebstrap --quiet --variant=apt --dpkgopt=force-unsafe-io \
        --dpkgopt='path-exclude=/usr/share/doc/*' --dpkgopt='path-exclude=/usr/share/locale/*' \
        --customize-hook='chroot "$1" sh <offline.sh' bookworm debian.tar
}

install_python() {
    python3 -m venv .
    bin/pip install --quiet --disable-pip-version-check -r "$here/clients/requirements.txt"
    ln -sf ../python/bin/pytest ../python/bin/ruff ../bin
}

install_node() {
    cp "$here/clients/package.json" "$here/clients/package-lock.json" .
    npm ci --ignore-scripts --no-audit --no-fund --loglevel error
    ln -sf ../node/node_modules/.bin/eslint ../node/node_modules/.bin/tsc ../bin
}

recipe() {
    sed -n "/^install_$1() {/,/^}/p" "$here/install-tools.sh"
    [ $# = 1 ] || cat "$2"
}

# ensure NAME [FILE]: fills TOOLS/NAME afresh, unless the same function did so from the same FILE.
ensure() {
    recipe "$@" | cmp -s - "$tools/$1/.recipe" && return
    echo "Installing the $1 tools into $tools/$1" >&2
    rm -rf "${tools:?}/$1"
    mkdir "$tools/$1"
    (cd "$tools/$1" && "install_$1")
    recipe "$@" >"$tools/$1/.recipe"
}

for name in ${2:-redis valkey old-redis debian ruby php python node}; do
    case $name in
        base | debian | ruby | php) ensure "$name" ;;
        python) ensure python "$here/clients/requirements.txt" ;;
        node) ensure node "$here/clients/package-lock.json" ;;
        *) "$here/install-peer.sh" "$name" "$tools" ;;
    esac
done
[ $# -gt 1 ] || ln -sf ../redis/bin/redis-cli ../redis/bin/redis-benchmark "$tools/bin"
