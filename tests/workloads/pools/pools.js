// SPDX-License-Identifier: Apache-2.0
// An idle HTTP server, whose pool of threads has been started.
const fs = require("fs");

require("http")
  .createServer()
  .listen(0, "127.0.0.1", () => fs.writeFile("ready", "", () => {}));
