import { expect, test } from 'vitest';
import { parseSocket } from '../../../src/base/sockets.ts';
import { parseAddress } from '../../../src/server/address.ts';
import { sameWebhooks, webhooksFor, withForeignTerms } from '../../../src/server/webhooks.ts';

const NAME = 'kubernetes.io/metadata.name';
const account = { namespace: 'guard', username: 'system:serviceaccount:guard:kube-interlock' };
const rules = [{ apiGroups: [''], apiVersions: ['v1'], resources: ['pods'], operations: ['DELETE'] }];
const render = (...matches) =>
  webhooksFor(
    'validate',
    matches.map((match) => ({ name: 'pods', phase: 'validate', rules, ...match })),
    account,
    {},
  );

test("a webhook fails open and leaves out the guard's namespace and account", () => {
  expect(render({ namespaces: ['b', 'a'] })[0]).toMatchObject({
    failurePolicy: 'Ignore',
    timeoutSeconds: 5,
    sideEffects: 'NoneOnDryRun',
    namespaceSelector: {
      matchExpressions: [
        { key: NAME, operator: 'NotIn', values: ['guard'] },
        { key: NAME, operator: 'In', values: ['a', 'b'] },
      ],
    },
    matchConditions: [{ expression: 'request.userInfo.username != "system:serviceaccount:guard:kube-interlock"' }],
  });
  expect(render({ failClosed: true })[0].failurePolicy).toBe('Fail');
});

test('a match of no namespace or of the other phase is no webhook', () => {
  expect(render({ namespaces: [] }, { phase: 'mutate' }).map(({ name }) => name)).toEqual([
    'self-test.kube-interlock.dev',
  ]);
});

test("a platform's selector term survives a change of namespaces, wherever it was put", () => {
  const term = { key: 'kubernetes.azure.com/managedby', operator: 'NotIn', values: ['aks'] };
  const found = render({ namespaces: ['a'] });
  found[0].namespaceSelector.matchExpressions.unshift(term);
  expect(sameWebhooks(withForeignTerms(render({ namespaces: ['a'] }), found), found)).toBe(true);

  const moved = withForeignTerms(render({ namespaces: ['b'] }), found);
  expect(sameWebhooks(moved, found)).toBe(false);
  expect(moved[0].namespaceSelector.matchExpressions.map(({ values }) => values)).toEqual([['guard'], ['b'], ['aks']]);
});

test('a field that a later Kubernetes defaults is no difference, and an edit is', () => {
  const edited = (fields) => render({}).map((webhook) => ({ ...webhook, ...fields }));
  expect(sameWebhooks(render({}), edited({ laterField: true }))).toBe(true);
  expect(sameWebhooks(render({}), edited({ failurePolicy: 'Fail' }))).toBe(false);
});

test.each(['http://a.example.test', 'https://a.example.test/x', 'https://u@a.example.test', 'service', ''])(
  '--advertise-url %j is refused',
  (url) => expect(() => parseAddress(url)).toThrow('--advertise-url: expected'),
);

test('--listen takes a host, an IPv6 address or neither', () => {
  expect([':1', 'localhost:2', '[::1]:3'].map((text) => parseSocket('--listen', text))).toMatchObject([
    { host: undefined, port: 1 },
    { host: 'localhost', port: 2 },
    { host: '::1', port: 3 },
  ]);
  for (const text of ['8443', 'a:70000', '::1:80']) expect(() => parseSocket('--listen', text)).toThrow('--listen');
});
