import { Command, Option } from 'commander';
import packageJson from '../../package.json' with { type: 'json' };
import type { Features } from '../engine/features.ts';
import { asKubectlReads } from './kubectl-habits.ts';

/** Each command declares the flags that it takes, as commander parses them. */
interface CommandModule {
  run(args: string[], flags: never, features: Features): Promise<number>;
}

interface Declaration {
  usage: string;
  summary: string;
  /** Said after the summary, in the command's own help. */
  details?: string;
  options?: Option[];
  examples: string[];
  /** Lazy, so that no command pays for another's libraries. */
  load(): Promise<CommandModule>;
}

function repeatable(flags: string, description: string): Option {
  return new Option(flags, `${description}; repeatable`).argParser((one, all: string[] = []) => [...all, one]);
}

export function declarations(): Declaration[] {
  const from = new Option('--from <dir>', 'read a saved cluster instead of a live one');
  const output = new Option('-o, --output <format>', 'how to print the result').choices(['text', 'json']);
  const targetNamespace = new Option('-n, --namespace <name>', "the target's namespace");
  const own = "the guard's own namespace (default: kube-interlock)";
  const guardNamespace = new Option('-n, --namespace <name>', own);
  // Without -n, which on these commands would read as "look only at this namespace".
  const guardNamespaceLong = new Option('--namespace <name>', own);
  const image = new Option(
    '--image <image>',
    "this product's image (default: controlPlane.helperImage, or the guard's)",
  );
  const url = repeatable('--url <url>', 'probe this too');
  const report = repeatable('--report <file>', 'write the receipt as JSON or, to FILE.html, as a page');
  const maxParallel = new Option('--max-parallel <n>', 'the most workers in one wave').default('1');
  const timeout = new Option('--timeout <duration>', 'how long to wait').default('10m');
  return [
    {
      usage: 'check',
      summary: 'Report what is wrong with the cluster now',
      details: 'Never writes. Exits 1 if any finding is an error.',
      options: [from, output, guardNamespaceLong],
      examples: ['check', 'check --context prod -o json', 'check --from ./must-gather'],
      load: () => import('./commands/check.ts'),
    },
    {
      usage: 'can-remove <target> [name]',
      summary: 'Ask whether a pod, Machine or Node may go now',
      details:
        'The target is pod/NAMESPACE/NAME, machine/NAMESPACE/NAME or node/NAME. Never writes. ' +
        'Exits 0 for allow, 1 for deny, 3 for wait and 4 for unknown.',
      options: [
        from,
        output,
        targetNamespace,
        new Option('--wait [duration]', 'ask again until it is safe, or for this long'),
        new Option('--guard-namespace <name>', own),
      ],
      examples: [
        'can-remove node/cp-2',
        'can-remove po/metrics-server-7d9c5-x2x4q -n kube-system',
        'can-remove node/cp-2 --wait=10m && kubectl drain cp-2',
      ],
      load: () => import('./commands/can-remove.ts'),
    },
    {
      usage: 'plan',
      summary: 'Put every Node in a wave, or say what blocks it',
      details: 'A forecast, by the rules of can-remove. Never writes. Exits 1 if a Node is blocked.',
      options: [
        from,
        output,
        maxParallel,
        new Option('-l, --selector <labels>', 'plan only the Nodes with these labels'),
        guardNamespaceLong,
      ],
      examples: ['plan --max-parallel 5', "plan --selector 'patched!=true' -o json"],
      load: () => import('./commands/plan.ts'),
    },
    {
      usage: 'roll [command...]',
      summary: 'Patch or upgrade every Node in turn, with a receipt',
      details:
        'Drains and retires each Node, runs the command after "--" with its name as the last argument, and brings ' +
        'it back. Run again, it resumes. Exits 0 only if every Node is done.',
      options: [
        output,
        new Option('--in-place', "only the control plane: the command restarts a host's components"),
        new Option('-l, --selector <labels>', 'only the Nodes with these labels'),
        maxParallel,
        new Option('--reboot-wait <duration>', 'how long a host may take to begin its restart').default('2m'),
        new Option('--timeout <duration>', 'how long each step may wait').default('15m'),
        new Option('--dry-run', 'show the waves and the steps'),
        new Option('--abandon', 'give up an unfinished roll').conflicts('dryRun'),
        new Option('--no-probe', 'send nothing through protected Services'),
        url,
        report,
        image,
      ],
      examples: ['roll --max-parallel 5 -- ./patch-and-reboot', 'roll --in-place -- ./upgrade-host', 'roll --dry-run'],
      load: () => import('./commands/roll.ts'),
    },
    {
      usage: 'prepare',
      summary: 'Show what kubeadm lacks for unnoticed maintenance',
      details: 'With --yes, restarts the API servers with those flags, one at a time, and records them for kubeadm.',
      options: [output, new Option('--yes', 'apply it'), timeout, image],
      examples: ['prepare', 'prepare --yes'],
      load: () => import('./commands/prepare.ts'),
    },
    {
      usage: 'retire <node> [name]',
      summary: 'After a drain, leave nothing serving on a Node',
      details:
        'Evicts the pods of protected DaemonSets. On a control-plane host it moves etcd leadership and stops the API ' +
        'server. Exits 1 if the Node is not drained, or must not go down.',
      options: [
        output,
        new Option('--for <duration>', 'the host starts the server again after this, or a reboot').default('30m'),
        timeout,
        image,
      ],
      examples: ['retire node/cp-2 && ssh cp-2 sudo reboot', 'retire node/cp-2 --for 2h'],
      load: () => import('./commands/retire.ts'),
    },
    {
      usage: 'restore <node> [name]',
      summary: 'Wait until a Node is whole again, then uncordon it',
      details: 'Starts an API server that is still retired. Exits 1 if the Node is not whole in time.',
      options: [output, timeout],
      examples: ['restore node/cp-2'],
      load: () => import('./commands/restore.ts'),
    },
    {
      usage: 'watch [command...]',
      summary: 'Give a receipt for maintenance: did a client notice?',
      details:
        'Probes the cluster while the command after "--" runs, or until Ctrl-C. Never writes, but for --probe. ' +
        "Exits with the command's own code if that is not 0, else 1 if a request failed or the cluster never answered.",
      options: [
        output,
        url,
        new Option('--probe', 'send requests through the protected Services, from pods that it removes again'),
        new Option('--image <image>', "this product's image, for --probe (default: the guard's)"),
        report,
      ],
      examples: [
        'watch --probe -- kubectl drain worker-2 --ignore-daemonsets',
        'watch --url https://shop.example.test/ --report night.html',
      ],
      load: () => import('./commands/watch.ts'),
    },
    {
      usage: 'status',
      summary: 'Show what the guard protects and holds, and its mode',
      details: 'Never writes.',
      options: [from, output, guardNamespaceLong],
      examples: ['status', 'status -o json'],
      load: () => import('./commands/status.ts'),
    },
    {
      usage: 'dump <dir>',
      summary: 'Save what the rules read, for --from',
      details: 'The dump holds no Secret, token or key.',
      options: [from, output, guardNamespaceLong],
      examples: ['dump ./prod', 'check --from ./prod'],
      load: () => import('./commands/dump.ts'),
    },
    {
      usage: 'explain [rule]',
      summary: 'Describe a rule, or list them all',
      options: [output],
      examples: ['explain', 'explain etcd-quorum'],
      load: () => import('./commands/explain.ts'),
    },
    {
      usage: 'audit',
      summary: "List the guard's past decisions",
      options: [
        output,
        guardNamespace,
        new Option('--since <time>', 'from this long ago (2h, 7d), or this RFC 3339 time'),
        new Option('--until <time>', 'up to this long ago, or this time'),
        new Option('--rule <id>', 'of this rule'),
        new Option('--verdict <verdict>', 'with this verdict').choices(['allow', 'wait', 'unknown', 'deny']),
        new Option('--user <name>', 'asked by this user'),
        new Option('--object <name>', 'about this object, or all under a prefix like pod/web'),
        new Option('-f, --follow', 'keep printing new decisions').conflicts(['summary', 'until']),
        new Option('--summary', 'count what was delayed, refused or let through, and what would have been'),
      ],
      examples: ['audit --since 1h --verdict deny', 'audit --object node/cp-2 --follow', 'audit --summary --since 7d'],
      load: () => import('./commands/audit.ts'),
    },
    {
      usage: 'override <target> [name]',
      summary: 'Let one object through for a while',
      details: 'Records who asked and why. The target is KIND/NAME or KIND/NAMESPACE/NAME.',
      options: [
        output,
        targetNamespace,
        new Option('--reason <text>', 'why; kept in the audit trail'),
        new Option('--for <duration>', 'for how long, at most 24h').default('30m'),
        new Option('--remove', 'end the override now').conflicts(['reason', 'for']),
      ],
      examples: ['override node/cp-2 --reason "disk swap" --for 30m', 'override node/cp-2 --remove'],
      load: () => import('./commands/override.ts'),
    },
    {
      usage: 'repair',
      summary: 'Show the repair of stale API addresses',
      details: 'Exits 1 if a repair fails, the wanted address is not good, or something could not be checked.',
      options: [
        output,
        new Option('--yes', 'apply it'),
        new Option('--to <url>', 'move every copy to this address, as for a planned move'),
        new Option('--cluster <namespace/name>', 'of this workload cluster'),
      ],
      examples: ['repair', 'repair --yes', 'repair --to https://api.example.test:6443'],
      load: () => import('./commands/repair.ts'),
    },
    {
      usage: 'review <file>',
      summary: 'Answer one AdmissionReview as the webhook would',
      details: 'Reads standard input if the file is "-". Never writes. Exits 0 whatever the verdict.',
      options: [from, output, guardNamespaceLong],
      examples: ['review eviction.json --from ./prod'],
      load: () => import('./commands/review.ts'),
    },
    {
      usage: 'serve',
      summary: 'Run the webhooks and the controller',
      options: [
        from,
        new Option('--listen <host:port>', 'HTTPS, for the webhooks (default: :8443, on loopback outside a cluster)'),
        new Option('--ops-listen <host:port>', 'HTTP, for /livez, /readyz and /metrics (default: :8080, likewise)'),
        new Option('--advertise-url <url>', 'where the API server reaches it (default: its Service)'),
        new Option('-n, --namespace <name>', 'where it keeps its state (default: its own, else kube-interlock)'),
        new Option('--cert-dir <dir>', 'where its certificate is kept'),
        new Option('--log-level <level>', 'debug, info, warn or error (default: info)'),
      ],
      examples: ['serve --listen :8443 --advertise-url https://192.0.2.1:8443'],
      load: () => import('./commands/serve.ts'),
    },
    {
      usage: 'uninstall',
      summary: 'Stop and unregister the guard; release its holds',
      details: 'Works with the guard dead.',
      options: [output, guardNamespace, new Option('--purge', 'have the audit history deleted with the manifests')],
      examples: ['uninstall'],
      load: () => import('./commands/uninstall.ts'),
    },
    {
      usage: 'completion <shell>',
      summary: 'Print the completion script for a shell',
      details: 'The shell is bash, zsh or fish; "kubectl" prints the kubectl_complete-interlock program, for the PATH.',
      examples: ['completion bash >> ~/.bash_completion'],
      load: () => import('./commands/completion.ts'),
    },
  ];
}

const examplesText = (examples: string[]): string =>
  `\nExamples:\n${examples.map((example) => `  interlock ${example}`).join('\n')}`;

function buildProgram(start: (module: CommandModule, command: Command) => Promise<void>): Command {
  const program = new Command('interlock')
    .description("Makes routine Kubernetes maintenance invisible to the cluster's clients.")
    .version(packageJson.version)
    .option('--kubeconfig <file>', 'the kubeconfig to use')
    .option('--context <name>', "the kubeconfig's context to use")
    .option('--config <file>', "the guard's configuration")
    .configureHelp({ showGlobalOptions: true, subcommandTerm: (command) => command.name() })
    // main.ts prints each error, as one line.
    .configureOutput({ outputError: () => undefined })
    .exitOverride()
    .addHelpText('after', examplesText(['check', 'can-remove node/cp-2', 'check --from ./kubectl-output']));
  for (const declaration of declarations()) {
    const { usage, summary, details, options = [], examples } = declaration;
    const command = program
      .command(usage)
      .summary(summary)
      .description(`${summary}. ${details ?? ''}`.trim())
      .addHelpText('after', examplesText(examples))
      .action(async () => start(await declaration.load(), command));
    for (const option of options) command.addOption(option);
  }
  return program;
}

/** Runs one command line, and resolves with its exit code. */
export async function runProgram(argv: string[], features?: Features): Promise<number> {
  let exitCode = 0;
  // Lazy, so that --help does not pay for them.
  const loadFeatures = async (): Promise<Features> => features ?? (await import('../features/index.ts')).FEATURES;
  const program = buildProgram(async (module, command) => {
    exitCode = await module.run(command.args, command.optsWithGlobals<never>(), await loadFeatures());
  });
  const [first, ...rest] = argv;
  // A shell calls this, so it takes its words unparsed, and help does not list it.
  if (first === '__complete') return (await import('./complete.ts')).complete(program, rest, await loadFeatures());
  await program.parseAsync(asKubectlReads(program, argv), { from: 'user' });
  return exitCode;
}
