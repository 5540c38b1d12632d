#!/usr/bin/env bash
# Builds, tests and benchmarks Bellows. Apart from the output in dist/, everything that this script
# fetches or builds stays outside the checkout.
set -euo pipefail

usage() {
  cat <<'USAGE'
usage: ./build.sh [--spark X.Y] [COMMAND]

  (no command)        build the jar in dist/
  release             build portable jars for every Spark version, and a wheel of them, in dist/
  demo                run a few TPC-DS queries with the plugin off and on
  test                run every linter and test, and the smoke tests on the other Spark versions
  test NAME [OPTION]  run the Spark tests and SQL cases whose names contain NAME, with pytest's options
  unit [NAME]         run the Scala unit tests, or the suites whose names contain NAME
  compare ...         time and check Bellows against Spark; see `./build.sh compare --help`

  --spark X.Y         the Spark version to build for and run on: 3.5, 4.0, 4.1, 4.2 (default) or 4.3

BELLOWS_PORTABLE=1 builds a single jar with the portable libraries that `release` uses.
BELLOWS_BUILD_DIR (default ~/.cache/bellows/build) holds the intermediate build output. Set
CARGO_TARGET_DIR to put Cargo's output elsewhere.
USAGE
}

fail() {
  echo "build.sh: $*" >&2
  exit 2
}

step() { echo "==> $*" >&2; }

# Sets `line` (the Spark version, as X.Y), `command` and `arguments`. --spark may come anywhere.
parse_arguments() {
  line=4.2
  local rest=()
  while (($#)); do
    case $1 in
      --spark)
        (($# > 1)) || fail "--spark needs a Spark version, such as 4.2"
        line=$2
        shift
        ;;
      --spark=*) line=${1#*=} ;;
      *) rest+=("$1") ;;
    esac
    shift
  done
  command=${rest[0]:-build}
  arguments=("${rest[@]:1}")
}

# Prints the value of every <$1> element in the pom, which lists the supported Spark versions.
pom_values() { sed -n "s|.*<$1>\(.*\)</$1>.*|\1|p" "$root/jvm-plugin/pom.xml"; }

# Checks the Spark version, and sets the paths that depend on it.
locate() {
  root=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
  lines=$(pom_values spark.minor.version)
  grep -qxF -- "$line" <<<"$lines" || fail "no Spark version '$line'; choose from: ${lines//$'\n'/, }"
  spark_version=$(pom_values spark.version | grep "^$line\.")

  cache=${XDG_CACHE_HOME:-$HOME/.cache}/bellows
  build_dir=$(realpath -m "${BELLOWS_BUILD_DIR:-$cache/build}")
  CARGO_TARGET_DIR=$(realpath -m "${CARGO_TARGET_DIR:-$build_dir/target}")
  export CARGO_TARGET_DIR
  local scala=2.13
  [[ $line != 3.5 ]] || scala=2.12
  jar=$root/dist/bellows-spark${line}_$scala.jar
  maven_dir=$build_dir/maven/$line
  stage=$maven_dir/resources
  venv=$cache/venv-spark$line
}

check_tools() {
  [[ $(uname -sm) == "Linux x86_64" ]] || fail "Bellows builds on Linux x86_64, not $(uname -sm)"
  local tool missing=
  for tool in "cargo:Rust, from https://rustup.rs" "cc:a C compiler, which Rust links with" \
    "javac:a JDK, 17 or later" "jar:a JDK, 17 or later" "mvn:Maven" "python3:Python 3.11 or later"; do
    command -v "${tool%%:*}" >/dev/null || missing+=$'\n'"  ${tool%%:*} (install ${tool#*:})"
  done
  [[ -z $missing ]] || fail "not found on PATH:$missing"
}

in_root() { (cd "$root" && "$@"); }

maven() {
  # Maven's runs are too short for the JVM's optimising compiler to be worth its cost.
  MAVEN_OPTS="-XX:TieredStopAtLevel=1 -XX:+UseSerialGC -Xss8m ${MAVEN_OPTS:-}" \
    mvn --batch-mode --quiet --file "$root/jvm-plugin/pom.xml" "-Pspark-$line" \
    "-Dbellows.build.dir=$maven_dir" "$@"
}

# Succeeds if the file $1 contains exactly $2. Stamp files use this to skip work that is up to date.
holds() { [[ -f $1 && $(<"$1") == "$2" ]]; }

build_library() {
  # Cargo judges freshness by relative paths and file times, so it would reuse crates that another
  # checkout built in this target directory. Clean them if the checkout has changed.
  local owner=$CARGO_TARGET_DIR/bellows-checkout
  if [[ -f $owner ]] && ! holds "$owner" "$root"; then
    in_root cargo clean --release --workspace
  fi
  in_root cargo build --release --workspace
  echo "$root" >"$owner"
}

build_classes() {
  local sources
  sources=$(in_root find jvm-plugin/pom.xml jvm-plugin/src/main native/plan/proto -type f -print0 |
    sort -z | in_root xargs -0 sha256sum | sha256sum)
  holds "$maven_dir/sources.sha256" "$sources" && [[ -f $classes ]] && return
  step "Compiling the plugin for Spark $spark_version"
  rm -f "$maven_dir/sources.sha256"
  maven package -Dmaven.test.skip=true -DskipTests
  echo "$sources" >"$maven_dir/sources.sha256"
}

# Builds the native library for glibc 2.17 or later, on x86-64 and aarch64.
build_portable_libraries() {
  local tools=$cache/venv-release processor
  [[ -x $tools/bin/cargo-zigbuild ]] || {
    python3 -m venv "$tools"
    "$tools/bin/pip" install --quiet --requirement "$root/spark-integration/release.lock"
  }
  for processor in x86_64 aarch64; do
    local target=$processor-unknown-linux-gnu
    [[ -d $(rustc --print target-libdir --target $target) ]] || fail "run: rustup target add $target"
    PATH=$tools/bin:$PATH in_root cargo zigbuild --release --package bellows-ffi --target $target.2.17
    libraries[$processor]=$CARGO_TARGET_DIR/$target/release/libbellows.so
  done
}

# Builds the native library, and puts the jar's contents other than classes in $stage.
stage_resources() {
  local -A libraries=([x86_64]=$CARGO_TARGET_DIR/release/libbellows.so)
  local parts processor
  if [[ -n ${BELLOWS_PORTABLE:-} ]]; then build_portable_libraries; else build_library; fi
  parts=$(stat --format '%n %y' "${libraries[@]}" "$root"/{LICENSE,NOTICE,Cargo.lock})
  holds "$stage.parts" "$parts" && return
  rm -rf "$stage"
  for processor in "${!libraries[@]}"; do
    install -D "${libraries[$processor]}" "$stage/dev/bellows/native/linux-$processor/libbellows.so"
  done
  install -D -m 644 -t "$stage/META-INF" "$root"/{LICENSE,NOTICE}
  python3 "$root/spark-integration/licenses/third_party.py" >"$stage/META-INF/THIRD-PARTY-LICENSES"
  echo "$parts" >"$stage.parts"
}

build() {
  local classes=$maven_dir/${jar##*/} parts
  stage_resources
  build_classes
  parts=$(stat --format '%n %y' "$classes" "$stage.parts")
  [[ -f $jar ]] && holds "$maven_dir/jar.parts" "$parts $(stat --format %y "$jar")" && return
  install -D -m 644 "$classes" "$jar.partial"
  jar --update --file "$jar.partial" -C "$stage" dev/bellows/native -C "$stage" META-INF
  # Renaming lets a running Spark keep the jar that it opened.
  mv "$jar.partial" "$jar"
  echo "$parts $(stat --format %y "$jar")" >"$maven_dir/jar.parts"
  step "Wrote ${jar#"$root/"}"
}

# Runs the Scala suites whose names contain $1. They load the library from $stage, and need no jar.
unit_tests() {
  stage_resources
  SPARK_LOCAL_IP=127.0.0.1 maven test "-Dsuffixes=.*${1:-}.*(?<=Suite)"
}

install_python_packages() {
  local lock=$root/spark-integration/requirements.lock wanted
  wanted="$spark_version $(sha256sum <"$lock")"
  mkdir -p "$cache"
  (
    flock 9
    holds "$venv/installed" "$wanted" && exit
    python3 -c 'import sys; sys.exit(sys.version_info < (3, 11))' ||
      fail "python3 is $(python3 --version); install Python 3.11 or later"
    step "Fetching Spark $spark_version and the Python packages into $venv"
    python3 -m venv "$venv" || fail "Python's venv module is missing (python3-venv on Debian)"
    "$venv/bin/pip" install --quiet --no-deps --no-compile --requirement "$lock" "pyspark==$spark_version"
    echo "$wanted" >"$venv/installed"
  ) 9>"$venv.lock"
}

enter_python() {
  install_python_packages
  export PATH=$venv/bin:$PATH PYTHONPATH=$root/spark-integration
  export PYTHONPYCACHEPREFIX=$cache/pycache
  export RUFF_CACHE_DIR=$build_dir/ruff MYPY_CACHE_DIR=$build_dir/mypy
  # Stop another Spark installation on this machine from being used instead of the fetched one.
  unset SPARK_HOME SPARK_CONF_DIR PYSPARK_DRIVER_PYTHON
  export PYSPARK_PYTHON=$venv/bin/python SPARK_LOCAL_IP=127.0.0.1
}

spark_tests() { (cd "$root/spark-integration" && pytest -o "cache_dir=$build_dir/pytest" "$@"); }

# The quick checks run first. Scala has no lint step, because every compilation runs scalac's lint.
test_everything() {
  step "Checking formats and Python"
  in_root cargo fmt --all --check
  in_root ruff format --check spark-integration
  in_root ruff check spark-integration
  (cd "$root/spark-integration" && mypy)
  maven spotless:check
  build
  step "Running clippy"
  in_root cargo clippy --locked --release --workspace --all-targets -- -D warnings
  step "Running the native tests"
  in_root cargo test --locked --release --workspace
  step "Running the Scala unit tests"
  unit_tests
  step "Running the Spark tests"
  spark_tests
  # Run two versions at a time, because fetching and compiling keep only one core busy.
  step "Running the smoke tests on the other Spark versions"
  grep -vxF -- "$line" <<<"$lines" |
    xargs -P 2 -I LINE "$root/build.sh" --spark LINE test smoke --numprocesses=0
}

parse_arguments "$@"
case $command in
  -h | --help | help)
    usage
    exit
    ;;
  build | demo | release) ((${#arguments[@]} == 0)) || fail "$command takes no arguments, but got '${arguments[*]}'" ;;
  unit) ((${#arguments[@]} < 2)) || fail "unit takes at most one name" ;;
  test | compare) ;;
  *) fail "no command '$command'"$'\n'"$(usage)" ;;
esac
check_tools
locate
[[ $command == build || $command == unit ]] || enter_python

case $command in
  build) build ;;
  unit) unit_tests "${arguments[@]}" ;;
  release) BELLOWS_PORTABLE=1 pip wheel --no-deps --wheel-dir "$root/dist" "$root" ;;
  test)
    if ((${#arguments[@]} == 0)); then
      test_everything
    else
      [[ ${arguments[0]} != -* ]] || fail "test takes a name before pytest's options"
      build
      spark_tests -k "${arguments[@]}"
    fi
    ;;
  # The comparison tool runs this script itself to build the jar, so that bad arguments and --help
  # do not wait for a build.
  demo) exec python -m benchmarks tpcds --scale 1 --memory 4g --no-reuse --queries q3 q9 q28 q43 q88 ;;
  compare) exec python -m benchmarks "${arguments[@]}" ;;
esac
