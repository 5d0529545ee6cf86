import { createReadStream } from 'node:fs';
import { decodeText } from '../../base/encoding.ts';
import { causeOf, InputError } from '../../base/errors.ts';
import type { OpenFlags } from '../../engine/cluster/cluster.ts';
import { type Features, rulesOf } from '../../engine/features.ts';
import { validateOffline } from '../../engine/validate.ts';
import { asJudged } from '../../topology/guard-pods.ts';
import { type AdmissionResponse, validationResponse, wrap } from '../../webhook/answer.ts';
import { MAX_REVIEW_BYTES, parseJson } from '../../webhook/json.ts';
import { parseReview } from '../../webhook/review.ts';
import { openCluster } from '../open.ts';
import { printJson } from '../output.ts';

export async function run([file = '-']: string[], flags: OpenFlags, features: Features): Promise<number> {
  const { uid, change, dryRun } = parseReview(parseJson(Buffer.from(decodeText(await readReview(file)))));
  const cluster = await openCluster(flags, features);
  try {
    let response: AdmissionResponse = { uid, allowed: true };
    if (change) {
      const objects = await cluster.read();
      const request = { change: asJudged(objects, change), dryRun };
      const view = await cluster.look({ ...request.change, actor: { ...change.actor, command: true } }, objects);
      const validation = validateOffline(rulesOf(features), view, cluster.config, cluster.now(), request);
      response = validationResponse(uid, change, validation);
    }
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
