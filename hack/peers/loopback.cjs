// Preloaded into Node programs that would listen on every interface, and have no option to say otherwise.
// Giving `listen` a host would make it asynchronous, which their callers do not expect; so this wraps the step after.
const prototype = require("node:net").Server.prototype;
const bind = prototype._listen2;

prototype._listen2 = function (_address, port, _family, ...others) {
  return bind.call(this, "127.0.0.1", port, 4, ...others);
};
