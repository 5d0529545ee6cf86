import { expect, test } from 'vitest';
import { RULE_IDS } from '../../support/features.ts';
import { inProcess, jsonOf } from '../../support/cli.ts';

test.each(RULE_IDS)('explain %s says what it is for and what to do', async (id) => {
  const { summary, why, remedy } = await jsonOf(['explain', id]);
  const { stdout } = await inProcess(['explain', id]);
  for (const text of [summary, why, remedy]) {
    expect(text).toMatch(/\w/);
    expect(stdout).toContain(text.split('\n')[0]);
  }
});

test('docs/rules.md is current', async () => {
  const { rules } = await jsonOf(['explain']);
  const page = [
    '# Rules',
    '<!-- Generated from the rules. To update: npx vitest run --project unit explain --update -->',
    'The webhook, `can-remove` and `check` share these rules. `interlock explain RULE` prints the same text.',
    ...rules.flatMap(({ rule, summary, why, gates, reports, remedy }) => [
      `## ${rule}`,
      summary,
      why,
      Object.entries({ Gates: gates, '`check` reports': reports, 'What to do': remedy })
        .flatMap(([label, text]) => (text ? [`- **${label}:** ${text.replaceAll('\n', '\n  ')}`] : []))
        .join('\n'),
    ]),
  ];
  await expect(`${page.join('\n\n')}\n`).toMatchFileSnapshot('../../../docs/rules.md');
});
