// A log may print a manifest, whole or in part, and that is no saved object. Logs are known by how their lines begin.

const TIME = String.raw`\d\d:\d\d:\d\d\S*`;
const LEVEL = '(?:TRACE|DEBUG|INFO|WARN(?:ING)?|ERROR|FATAL)';
const RECORD_KEY = '(?:level|lvl|severity|ts|time|@?timestamp|log|logger|caller|msg|message)';

const BEGINNINGS = [
  // `kubectl logs --timestamps`, a container runtime's files, and most loggers.
  String.raw`\[?\d{4}[-/]\d\d[-/]\d\d[T ]${TIME}[ \t]+\S`,
  // klog.
  String.raw`[IWEF]\d{4} ${TIME} `,
  // The journal.
  String.raw`[A-Z][a-z]{2} [ \d]\d ${TIME} \S+ \S+: `,
  String.raw`(?:time|ts|t|level)=\S`,
  String.raw`\[${LEVEL}\]|${LEVEL}[ \t[]`,
  // `kubectl logs --prefix`.
  String.raw`\[pod/\S+\] `,
  String.raw`\{ ?"${RECORD_KEY}":`,
  String.raw`\{"kind":"Event","apiVersion":"audit\.k8s\.io/`,
];
const LOG_LINES = new RegExp(`^(?:${BEGINNINGS.join('|')}).*`, 'gm');

/** kubectl and etcdctl log too, and `2>&1` mixes that with their output. These are the source files that do. */
const CLIENT_SOURCES =
  'request|memcache|round_trippers|loader|cached_discovery|shortcut|discovery|helpers|warnings|envvar|cert_rotation|exec|gcp|azure';
const OF_CLIENT = new RegExp(
  String.raw`^\S+ \S+ +\d+ (?:${CLIENT_SOURCES})\.go:\d+\]|retrying\sof\sunary\sinvoker\sfailed`,
);

/** The offset of the first line of a log, if there is one. */
export function startOfLog(text: string): number | undefined {
  for (const line of text.matchAll(LOG_LINES)) {
    if (!OF_CLIENT.test(line[0])) return line.index;
  }
  return undefined;
}

export function isLog(text: string): boolean {
  return startOfLog(text) !== undefined;
}

/** Lines keep their numbers. */
export function withoutLogLines(text: string): string {
  return text.replace(LOG_LINES, (line) => (OF_CLIENT.test(line) ? line : ''));
}
