// Lets a Go test call the official SDK. The first argument is the client's
// options. Each line of input is a call, {method, args}, and each line of
// output is its result, {code, headers, body} or {error, message}.
'use strict';

const readline = require('node:readline');
const Client = require('@alicloud/mns');

async function main() {
  const client = new Client('account', JSON.parse(process.argv[2]));
  for await (const line of readline.createInterface({ input: process.stdin })) {
    const { method, args } = JSON.parse(line);
    try {
      console.log(JSON.stringify(await client[method](...(args ?? []))));
    } catch (err) {
      console.log(JSON.stringify({ error: err.name, message: err.message }));
    }
  }
  process.exit(); // without waiting for idle connections
}

main();
