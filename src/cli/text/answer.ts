import type { Finding, Verdict } from '../../engine/rule.ts';
import type { RemovalAnswer } from '../../features/maintenance/index.ts';
import type { Colour, Screen } from './screen.ts';

export const VERDICT_COLOURS: Record<Verdict, Colour> = {
  allow: 'green',
  wait: 'yellow',
  unknown: 'yellow',
  deny: 'red',
};

const HEADLINES: Record<Verdict, string> = {
  allow: 'may be removed now',
  wait: 'is not safe to remove yet',
  unknown: 'cannot be judged on this evidence',
  deny: 'is not safe to remove',
};

export function answerText(screen: Screen, { target, verdict, findings }: RemovalAnswer): string[] {
  const lines = [
    `${screen.paint(VERDICT_COLOURS[verdict], verdict)}: ${screen.paint('bold', target)} ${HEADLINES[verdict]}`,
  ];
  const unsaid = onlyOnce();
  for (const finding of findings) {
    const { label, colour } = labelOf(finding);
    const remedy = label === 'note' ? '' : unsaid(finding.remedy);
    const about = finding.object === target ? '' : `  ${screen.paint(undefined, finding.object)}`;
    lines.push(
      '',
      `${screen.paint(colour, label)}  ${screen.paint('bold', finding.rule)}${about}`,
      ...screen.wrap(finding.message, '  '),
      ...(remedy ? screen.remedy(remedy, '  ') : []),
    );
  }
  return lines;
}

/** Takes from each remedy the sentences, with their commands, that an earlier one has already said. */
export function onlyOnce(): (remedy?: string) => string {
  const said = new Set<string>();
  return (remedy = '') => {
    let fresh = '';
    for (const sentence of remedy.split(/(?<=\. |\n)(?=[A-Z][a-z])/)) {
      if (!said.has(sentence.trim())) fresh += sentence;
      said.add(sentence.trim());
    }
    return fresh.trim();
  };
}

function labelOf({ verdict, warning }: Finding): { label: string; colour: Colour } {
  if (verdict !== 'allow') return { label: verdict, colour: VERDICT_COLOURS[verdict] };
  return warning ? { label: 'warning', colour: 'yellow' } : { label: 'note', colour: 'dim' };
}
