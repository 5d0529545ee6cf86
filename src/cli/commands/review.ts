import { createReadStream } from 'node:fs';
import { wrap } from '../../webhook/answer.ts';
import { MAX_REVIEW_BYTES, parseJson } from '../../webhook/json.ts';
import { parseReview } from '../../webhook/review.ts';
import { answerFrom } from '../../engine/validate.ts';
import { decodeText } from '../../base/encoding.ts';
import { causeOf, InputError } from '../../base/errors.ts';
import { openCluster, type OpenFlags } from '../open.ts';
import { printJson } from '../output.ts';

export async function run([file = '-']: string[], flags: OpenFlags): Promise<number> {
  const review = parseReview(parseJson(Buffer.from(decodeText(await readReview(file)))));
  const { uid, change } = review;
  const cluster = await openCluster(flags);
  try {
    const response = change
      ? answerFrom(await cluster.look(change), cluster.config, cluster.now(), { ...review, change })
      : { uid, allowed: true };
    printJson(wrap(response));
    return 0;
  } finally {
    cluster.close();
  }
}

async function readReview(file: string): Promise<Buffer> {
  const chunks: Buffer[] = [];
  let size = 0;
  try {
    for await (const chunk of (file === '-' ? process.stdin : createReadStream(file)) as AsyncIterable<Buffer>) {
      size += chunk.length;
      if (size > MAX_REVIEW_BYTES) throw new Error('it is larger than 7 MiB');
      chunks.push(chunk);
    }
  } catch (error) {
    throw new InputError(`cannot read the review ${file === '-' ? 'from stdin' : file}: ${causeOf(error)}`);
  }
  return Buffer.concat(chunks);
}
