// Runs the WebAssembly build of Perfetto's trace processor that lies in DIR, as the worker that Perfetto's UI starts.
//
//   node trace-processor.mjs DIR < requests > replies      both are its stream of RPC messages

import { readFileSync } from "node:fs";
import { join } from "node:path";
import { setImmediate } from "node:timers/promises";
import { runInThisContext } from "node:vm";

const directory = process.argv[2];
Object.assign(globalThis, {
  self: globalThis,
  WorkerGlobalScope: class {},
  location: { href: "" },
  XMLHttpRequest: class {
    open(_method, name) {
      this.response = readFileSync(join(directory, name));
    }
    send() {}
  },
});
console.log = console.error;
// The worker refuses to start where it finds Node's own global.
runInThisContext(`(process => {${readFileSync(join(directory, "engine_bundle.js"))}\n})`)();
await setImmediate();

const port = { postMessage: (reply) => process.stdout.write(reply) };
self.onmessage({ data: port });
port.onmessage({ data: new Uint8Array(readFileSync(0)) });
