// etcdctl calls a member unhealthy when it cannot log in to it: over a name in the certificate, for want of its own
// certificate, or of a password. It gives the real cause only in the warning of its client library.

const CAUSES = [
  // A handshake that only timed out is a member that hangs.
  /\b(?:x509|tls): /,
  // Under TLS 1.3 a server refuses a client's certificate after the handshake, by hanging up. So it does to plain HTTP.
  /connection error: .*(?:connection closed|error reading server preface: (?:EOF|.*reset by peer)|handshake failed: EOF)/,
  /etcdserver: (?:user name is empty|authentication failed|invalid auth token|permission denied)/,
];

export function isRejection(error: string): boolean {
  return CAUSES.some((cause) => cause.test(error));
}

/** The endpoints that a warning of etcdctl's client names, if it is about a rejection. */
export function rejectedIn(line: string): string[] {
  const [, target] = /"target": ?"([^"]{1,2000})"/.exec(line) ?? [];
  if (target === undefined || !isRejection(line)) return [];
  return target.match(/(?:\[[\da-f:.]+\]|[\w.-]+):\d{1,5}\b/gi) ?? [];
}
