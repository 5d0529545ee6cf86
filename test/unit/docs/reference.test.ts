// The reference pages are these tests' snapshots. To update: npx vitest run --project unit docs --update
import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import * as z from 'zod';
import { declarations } from '../../../src/cli/program.ts';
import { configSchemaOf } from '../../../src/engine/features.ts';
import { FEATURES } from '../../../src/features/index.ts';
import { jsonOf } from '../../support/cli.ts';

const MARK = '<!-- The rest is generated: see CONTRIBUTING.md. -->';

async function expectPageToEndWith(name, paragraphs) {
  const page = new URL(`../../../docs/reference/${name}.md`, import.meta.url);
  const [written] = readFileSync(page, 'utf8').split(MARK);
  await expect(`${written}${[MARK, ...paragraphs].join('\n\n')}\n`).toMatchFileSnapshot(page.pathname);
}

test('the page of rules is current', async () => {
  const { rules } = await jsonOf(['explain']);
  await expectPageToEndWith(
    'rules',
    rules.flatMap(({ rule, summary, gates, reports }) => [
      `## ${rule}`,
      summary,
      Object.entries({ Gates: gates, '`check` reports': reports })
        .flatMap(([label, text]) => (text ? [`- **${label}:** ${text.replaceAll('\n', '\n  ')}`] : []))
        .join('\n'),
    ]),
  );
});

test('the page of settings is current, and describes every one', async () => {
  const rowsOf = ({ properties, description, default: byDefault }, key) => {
    if (description)
      return `| \`${key}\` | ${typeof byDefault === 'object' || byDefault === undefined ? '' : `\`${byDefault}\``} | ${description} |`;
    expect(properties, `${key} has no description`).toBeDefined();
    return Object.entries(properties).flatMap(([name, part]) => rowsOf(part, key ? `${key}.${name}` : name));
  };
  const rows = rowsOf(z.toJSONSchema(configSchemaOf(FEATURES), { io: 'input' }));
  await expectPageToEndWith('settings', [['| Key | Default | Meaning |', '|---|---|---|', ...rows].join('\n')]);
});

test('the page of commands is current', async () => {
  const line = ({ flags, description, defaultValue }) =>
    `- \`${flags}\`: ${description}${defaultValue ? ` (default: ${defaultValue})` : ''}.`;
  await expectPageToEndWith(
    'commands',
    declarations().flatMap(({ usage, summary, details = '', options = [] }) => {
      const isCommon = ({ long, description }) =>
        ['--from', '--output'].includes(long) || /^the guard's own/.test(description);
      const common = options.filter(isCommon).map(({ long }) => `\`${long}\``);
      return [
        `## \`${usage}\``,
        `${summary.replace(/\w$/, '$&.')} ${details}${common.length > 0 ? ` Also ${common.join(', ')}.` : ''}`
          .replaceAll('  ', ' ')
          .trim(),
        options
          .filter((option) => !isCommon(option))
          .map(line)
          .join('\n'),
      ].filter(Boolean);
    }),
  );
});
