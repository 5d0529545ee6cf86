import { spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { existsSync } from 'node:fs';
import { delimiter, dirname, join } from 'node:path';
import { REPOSITORY, SCRATCH } from './paths.ts';
import { etcd35Folder } from './debian.ts';
import { controlPlaneFolders, LabUnavailable, searchPath, which } from './programs.ts';

const NAMESPACES = ['--user', '--map-root-user', '--net', '--mount', '--pid', '--fork', '--kill-child', '--mount-proc'];
const SYSTEM_TOOLS = { unshare: 'util-linux', mount: 'mount', ip: 'iproute2' };

// An address on lo makes its whole prefix local. With "hosts: files" an unknown name fails at once.
const SET_UP = `set -e
ip link set lo up
ip addr add 198.18.0.1/15 dev lo
mount -n -t tmpfs lab /run
mkdir -p ${SCRATCH}/tmp
cd ${SCRATCH}
printf '127.0.0.1 localhost\\n::1 localhost\\n127.0.0.1 %s\\n' "$(uname -n)" > hosts
printf 'passwd: files\\ngroup: files\\nhosts: files\\n' > nsswitch.conf
mount -n --bind hosts /etc/hosts
if [ -e /etc/nsswitch.conf ]; then mount -n --bind nsswitch.conf /etc/nsswitch.conf; fi
cd "$OLDPWD"
`;

// The shell is process 1: when it exits, the kernel ends every process and frees the tmpfs.
// Descriptor 3 is a pipe from the launcher, which closes however the launcher dies.
const SUPERVISE = `"$@" 3<&- &
command=$!
(read -r _ <&3 || kill -KILL $command) &
wait $command 2>/dev/null`;

export function insideSandbox(): boolean {
  return existsSync(SCRATCH);
}

/**
 * Runs a command in private user, network, mount and process namespaces, with the control plane's programs on its PATH.
 * Resolves to its exit code. Throws LabUnavailable where that cannot be done.
 */
export async function runInSandbox(command: string[]): Promise<number> {
  checkNamespaces();
  const child = spawn('unshare', [...NAMESPACES, 'sh', '-c', SET_UP + SUPERVISE, 'lab', ...command], {
    env: environment([...etcdFolders(), ...controlPlaneFolders()]),
    stdio: ['ignore', 'inherit', 'inherit', 'pipe'],
  });
  // tsx runs this file in a child process, and cannot pass on a SIGKILL.
  const parent = process.ppid;
  const orphanCheck = setInterval(() => process.ppid !== parent && process.exit(1), 500);
  const [code] = (await once(child, 'exit')) as [number | null];
  clearInterval(orphanCheck);
  child.stdio[3]?.destroy();
  return code ?? 1;
}

function checkNamespaces(): void {
  if (process.platform !== 'linux') {
    throw new LabUnavailable(`The lab needs Linux namespaces, and this is ${process.platform}. Use a Linux VM.`);
  }
  for (const [tool, debianPackage] of Object.entries(SYSTEM_TOOLS)) {
    if (!which(tool)) throw new LabUnavailable(`${tool} is missing. Install it: apt-get install ${debianPackage}`);
  }
  const trial = spawnSync('unshare', [...NAMESPACES, 'sh', '-c', SET_UP], { env: environment([]), encoding: 'utf8' });
  if (trial.status !== 0) {
    throw new LabUnavailable(
      `Private namespaces are not allowed here (${trial.stderr.trim()}). ` +
        'On Ubuntu: sysctl kernel.apparmor_restrict_unprivileged_userns=0. In a container: run it privileged.',
    );
  }
}

function environment(programFolders: string[]): NodeJS.ProcessEnv {
  const inherited = Object.entries(process.env).filter(
    ([name]) => !/^((https?|all|no|grpc)_proxy|KUBERNETES_.*|ETCD(CTL)?_.*)$/i.test(name),
  );
  const path = [...programFolders, join(REPOSITORY, 'node_modules', '.bin'), dirname(process.execPath)];
  return {
    ...Object.fromEntries(inherited),
    PATH: [...path, ...searchPath()].join(delimiter),
    TMPDIR: join(SCRATCH, 'tmp'),
    KUBECONFIG: join(SCRATCH, 'no-kubeconfig'),
    KUBECACHEDIR: join(SCRATCH, 'kubectl-cache'),
  };
}

/** conda-forge has only etcd 3.4, which comes with the control plane's other programs. */
function etcdFolders(): string[] {
  const { ETCD_RELEASE } = process.env;
  if (ETCD_RELEASE === '3.5') return [etcd35Folder()];
  if (ETCD_RELEASE) throw new Error(`ETCD_RELEASE must be 3.5 or unset, not ${JSON.stringify(ETCD_RELEASE)}.`);
  return [];
}
