import { groupBy } from '../../base/collections.ts';
import { count, distinct } from '../../base/text.ts';
import type { Plan } from '../../features/maintenance/index.ts';
import { onlyOnce, VERDICT_COLOURS } from './answer.ts';
import type { Screen } from './screen.ts';

const MOST_WARNINGS = 5;
const FORECAST =
  'This is a forecast: pods move with every drain. Ask again before each wave, with --selector for the Nodes still to do.';

export function planText(screen: Screen, { waves, blocked, kubeletVersions, retired, notes }: Plan): string[] {
  if (waves.length + blocked.length === 0) return ['No Node matches.'];
  const planned = waves.reduce((sum, { nodes }) => sum + nodes.length, 0);
  const headline = `${count(planned, 'Node')} in ${count(waves.length, 'wave')}, ${blocked.length || 'none'} blocked`;
  const width = String(waves.length).length;
  const named = (nodes: string[]): string => nodes.map((node) => `${node} ${kubeletVersions[node]}`).join(', ');
  return [
    screen.paint('bold', headline),
    ...retired.flatMap(({ node, remedy }) => [
      '',
      ...screen.remedy(`${node} is retired. Once its maintenance is over:\n${remedy}`, ''),
    ]),
    ...blockersText(screen, blocked, named),
    '',
    ...waves.flatMap(({ nodes, controlPlane, warnings }, index) => {
      const lead = `Wave ${String(index + 1).padStart(width)}  `;
      const more = warnings.length - MOST_WARNINGS;
      const shown = [...warnings.slice(0, MOST_WARNINGS), ...(more > 0 ? [`${more} more; -o json has them all.`] : [])];
      return [
        ...screen.wrap(named(nodes) + (controlPlane ? ' (control plane)' : ''), lead),
        ...shown.flatMap((warning) => screen.wrap(warning, `${' '.repeat(lead.length)}warning: `)),
      ];
    }),
    ...(waves.length > 0 ? [''] : []),
    ...[...notes, FORECAST].flatMap((note) => screen.wrap(note)),
  ];
}

/** One cause often blocks many Nodes, and has one remedy. */
function blockersText(screen: Screen, blocked: Plan['blocked'], named: (nodes: string[]) => string): string[] {
  const unsaid = onlyOnce();
  const against = blocked.flatMap(({ node, findings }) =>
    findings.filter(({ verdict }) => verdict !== 'allow').map((finding) => ({ node, ...finding })),
  );
  return [...groupBy(against, ({ message, remedy }) => remedy ?? message).values()].flatMap((alike) => {
    const [first] = alike;
    if (!first) return [];
    const nodes = named([...new Set(alike.map(({ node }) => node))]);
    const remedy = unsaid(first.remedy);
    const messages = [...new Set(alike.map(({ message }) => message))];
    const label = screen.paint(VERDICT_COLOURS[first.verdict], `blocked (${first.verdict})`);
    return [
      '',
      `${label}  ${screen.paint('bold', nodes)}  ${screen.paint('dim', distinct(alike.map(({ rule }) => rule)).join(', '))}`,
      ...messages.slice(0, MOST_WARNINGS).flatMap((message) => screen.wrap(message, '  ')),
      ...(messages.length > MOST_WARNINGS ? [`  ${messages.length - MOST_WARNINGS} more like these.`] : []),
      ...(remedy ? screen.remedy(remedy, '  ') : []),
    ];
  });
}
