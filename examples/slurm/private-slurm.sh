#!/usr/bin/env bash
# Usage: private-slurm.sh start FOLDER [RDUS]
#        private-slurm.sh stop FOLDER
# A SLURM of your own, whose one node is this computer with RDUS simulated RDUs (8 by default). It
# keeps all its files in FOLDER, listens on free loopback ports, and needs no root. `start` prints
# the settings that lead SLURM's commands to it.
#
# Example:
#   eval "$(private-slurm.sh start cluster)"
#   sbatch --gres=rdu:2 -c 8 job.sh
#   private-slurm.sh stop cluster

set -euo pipefail
PATH=$PATH:/usr/sbin:/sbin
daemons=(slurmd slurmctld munged)
as_localhost=(env LD_PRELOAD=libnss_wrapper.so NSS_WRAPPER_HOSTNAME=localhost)

usage() {
  sed -n '2,/^$/s/^# \{0,1\}//p' "$0" >&$(($1 == 0 ? 1 : 2))
  exit "$1"
}

fail() {
  echo "private-slurm.sh: error: $*" >&2
  exit 1
}

# await SECONDS COMMAND...: fails unless the command succeeds in that time.
await() {
  local deadline=$((SECONDS + $1))
  until "${@:2}"; do
    ((SECONDS < deadline)) || return 1
    sleep 0.1
  done
}

# An id in an old file may since have gone to another process.
is_running() {
  local pid
  pid=$(cat "$folder/$1.pid" 2>/dev/null) && grep -qsFz "$folder/" "/proc/$pid/cmdline"
}

has_stopped() { ! is_running "$1"; }
is_idle() { [[ $(sinfo --noheader --format=%t 2>/dev/null) == idle ]]; }
has_no_jobs() { [[ -z $(squeue --noheader 2>/dev/null) ]]; }

free_ports() {
  python3 -c '
import socket
listeners = [socket.create_server(("127.0.0.1", 0)) for _ in range(2)]
print(*(listener.getsockname()[1] for listener in listeners))'
}

# Where lo is the only interface, the C library answers no request for IPv4 addresses alone.
resolves_ipv4() { getent ahostsv4 127.0.0.1 >/dev/null; }

is_loopback() {
  local database=ahostsv4
  resolves_ipv4 || database=ahosts
  [[ $(getent "$database" "$1") == "127.0.0.1 "* ]]
}

# SLURM listens wherever the host's name leads, which no setting changes, and calls srun back at
# 127.0.0.1. So even Debian's 127.0.1.1 will not do, and the programs that listen get another name.
wrap_as_localhost() {
  local program path
  [[ $("${as_localhost[@]}" hostname 2>/dev/null) == localhost ]] ||
    fail "the name $(hostname) does not resolve to 127.0.0.1; on Debian, install libnss-wrapper"
  mkdir "$folder/bin"
  if ! is_loopback localhost; then
    echo "127.0.0.1 localhost" >"$folder/hosts"
    as_localhost+=("NSS_WRAPPER_HOSTS=$(printf %q "$folder/hosts")")
  fi
  for program in slurmctld slurmd salloc sattach srun; do
    path=$(type -P "$program")
    printf '#!/usr/bin/env bash\nexec %s %q "$@"\n' "${as_localhost[*]}" "$path" >"$folder/bin/$program"
    chmod +x "$folder/bin/$program"
  done
}

# write_configuration HOST RDUS
write_configuration() {
  local controller_port node_port communication=NoInAddrAny,NoCtldInAddrAny
  resolves_ipv4 || communication+=,EnableIPv6
  read -r controller_port node_port < <(free_ports)
  echo "Name=rdu Count=$2 Flags=CountOnly" >"$folder/gres.conf"
  # Nothing here uses cgroups, but slurmd would stop if it had to detect them and found none.
  echo CgroupPlugin=cgroup/v1 >"$folder/cgroup.conf"
  cat >"$SLURM_CONF" <<END
ClusterName=openrdu
SlurmctldHost=$1(127.0.0.1)
SlurmctldPort=$controller_port
SlurmdPort=$node_port
CommunicationParameters=$communication
SlurmUser=$(id -un)
SlurmdUser=$(id -un)
AuthInfo=socket=$folder/munge.socket

StateSaveLocation=$folder/state
SlurmdSpoolDir=$folder/spool
SlurmctldPidFile=$folder/slurmctld.pid
SlurmdPidFile=$folder/slurmd.pid
SlurmctldLogFile=$folder/slurmctld.log
SlurmdLogFile=$folder/slurmd.log
MailProg=/bin/true

ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0
ReturnToService=2
KillWait=5

# The node claims eight CPUs for each RDU, however few this computer has.
SlurmdParameters=config_overrides
GresTypes=rdu
NodeName=$1 NodeAddr=127.0.0.1 CPUs=$((8 * $2)) Gres=rdu:$2
PartitionName=sambanova Nodes=ALL Default=YES MaxTime=INFINITE State=UP
END
}

start() {
  local program host settings
  for program in "${daemons[@]}" sbatch python3; do
    command -v "$program" >/dev/null ||
      fail "there is no $program; on Debian, install munge, python3, slurmctld and slurmd"
  done
  host=$(hostname)
  ((${#folder} + ${#host} <= 80)) || fail "$folder is too long a path for the sockets in it"
  [[ $folder != *[[:space:]\#%,:=\\\"]* ]] || fail "slurm.conf cannot name $folder; take a plainer path"
  [[ -z $(ls -A "$folder" 2>/dev/null) || -e $folder/munge.key && -O $folder ]] ||
    fail "$folder holds other files; give a new folder"
  for program in "${daemons[@]}"; do
    has_stopped "$program" || fail "a SLURM is running in $folder; stop it first"
  done

  mkdir -p "$folder"/{spool,state}
  chmod 700 "$folder"
  [[ -e $folder/munge.key ]] || mungekey --create --keyfile="$folder/munge.key"
  settings=$(printf 'SLURM_CONF=%q' "$SLURM_CONF")
  rm -rf "${folder:?}/bin"
  if ! is_loopback "$host"; then
    wrap_as_localhost
    host=localhost PATH=$folder/bin:$PATH
    settings+=" PATH=$(printf %q "$folder/bin"):\$PATH"
  fi
  write_configuration "${host%%.*}" "$1"
  trap 'stop; fail "SLURM did not start; see the logs in $folder"' EXIT
  # --force lets the socket lie where other users cannot reach it.
  munged --force --socket="$folder/munge.socket" --key-file="$folder/munge.key" \
    --log-file="$folder/munged.log" --pid-file="$folder/munged.pid" \
    --seed-file="$folder/munged.seed"
  slurmctld -c -f "$SLURM_CONF"
  slurmd -c -f "$SLURM_CONF"
  await 60 is_idle
  trap - EXIT
  echo "export $settings"
}

stop() {
  local daemon
  if is_running slurmctld; then
    scancel --partition=sambanova || true
    await 20 has_no_jobs || echo "private-slurm.sh: warning: some jobs are still ending" >&2
  fi
  for daemon in "${daemons[@]}"; do
    if is_running "$daemon"; then
      kill "$(<"$folder/$daemon.pid")"
      await 30 has_stopped "$daemon" || kill -KILL "$(<"$folder/$daemon.pid")"
    fi
  done
}

[[ ${1-} != -h && ${1-} != --help ]] || usage 0
[[ -n ${2-} ]] || usage 2
folder=$(realpath -m -- "$2")
export SLURM_CONF=$folder/slurm.conf
if [[ $1 == start && $# -le 3 && ${3-8} =~ ^[1-9][0-9]?$ ]]; then
  start "${3-8}"
elif [[ $1 == stop && $# -eq 2 ]]; then
  [[ -e $SLURM_CONF ]] || fail "no SLURM was started in $folder"
  stop
else
  usage 2
fi
