// The globals of a workflow script. Each call of the runtime is a line of JSON in `outbox`, and its
// result comes back through `resume`.
/**
 * @typedef {any} Given What a script passes or throws, which may be anything.
 * @typedef {{code: string, file: string, isBuiltin: boolean}} Loaded
 * @param {(code: string, file: string) => (globals: object) => () => Promise<unknown>} compile
 */
(compile) => {
  const { parse, stringify } = JSON;
  const waiting = new Map();
  const timers = new Map();
  /** @type {string[]} */
  let outbox = [];
  let lastId = 0;
  /** @type {number | null} */
  let total = null;
  let spent = [0, 0];

  /** @type {(error: Given) => string | undefined} */
  const placeOf = (error) => {
    // Every call passes here, and a regular expression would take most of its time.
    const stack = typeof error?.stack === "string" ? error.stack : "";
    const start = stack.indexOf("(script");
    return start < 0 ? undefined : stack.slice(start + 1, stack.indexOf(")", start));
  };

  /** @type {(value: Given) => string} */
  const describe = (value) => {
    if (value instanceof Error) {
      return value.name === "Error" ? value.message : String(value);
    }
    try {
      return typeof value === "string" ? value : (stringify(value) ?? String(value));
    } catch {
      return Object.prototype.toString.call(value);
    }
  };

  // Cutting a text can leave half a character, which JSON can write and UTF-8 cannot.
  /** @type {(message: object) => void} */
  const send = (message) => {
    const whole = (/** @type {string} */ escape) => (escape === "\\\\" ? escape : "\\ufffd");
    const text = stringify(message);
    outbox.push(text.includes("\\ud") ? text.replace(/\\(?:\\|ud[89a-f]..)/g, whole) : text);
  };

  /** @type {(what: string, error: Given) => void} */
  const warn = (what, error) =>
    send({ op: "warn", text: `${what}: ${describe(error)}`, at: placeOf(error) });

  /** @type {(op: string, fields: object) => Promise<Given>} */
  const call = (op, fields) => {
    const at = placeOf(new Error());
    const id = ++lastId;
    send({ op, id, at, ...fields });
    return new Promise((resolve, reject) => waiting.set(id, { op, at, resolve, reject }));
  };

  /** @type {(condition: unknown, complaint: string) => void} */
  const demand = (condition, complaint) => {
    if (!condition) throw new TypeError(complaint);
  };

  /** @type {(value: Given) => boolean} */
  const isObject = (value) => typeof value === "object" && value !== null && !Array.isArray(value);

  /** @type {(receipt: Given) => object | undefined} */
  const whereIn = (receipt) => {
    if (receipt === undefined) return undefined;
    demand(typeof receipt?.id === "string", "give a receipt, as delegate() returns it");
    return { id: receipt.id, status: receipt.status };
  };

  // A task that throws gives null. The runtime has reported its own errors.
  const fromRuntime = new WeakMap();
  /** @type {(what: string, error: Given) => null} */
  const dropped = (what, error) => {
    const op = fromRuntime.get(Object(error));
    if (!op) warn(`${what} threw, and gives null`, error);
    else if (op !== "agent") send({ op: "dropped", text: op, at: placeOf(error) });
    return null;
  };

  /** @type {(task: () => unknown) => Promise<unknown>} */
  const orNull = async (task) => {
    try {
      return (await task()) ?? null;
    } catch (error) {
      return dropped("a task of parallel()", error);
    }
  };

  /** @type {(tasks: (() => unknown)[]) => Promise<unknown[]>} */
  const parallel = async (tasks) => {
    demand(
      Array.isArray(tasks) && tasks.every((task) => typeof task === "function"),
      "parallel() takes a list of functions, as in items.map(item => () => agent(item))",
    );
    return Promise.all(tasks.map(orNull));
  };

  /** @type {(items: unknown[], ...stages: Function[]) => Promise<unknown[]>} */
  const pipeline = async (items, ...stages) => {
    demand(
      Array.isArray(items) && stages.every((stage) => typeof stage === "function"),
      "pipeline() takes a list, and then one function for each stage",
    );
    /** @type {(item: unknown, index: number) => Promise<unknown>} */
    const carry = async (item, index) => {
      let value = item;
      try {
        for (let stage = 0; stage < stages.length && value !== null; stage++) {
          value = await stages[stage](value, item, index);
        }
        return value ?? null;
      } catch (error) {
        return dropped("a stage of pipeline()", error);
      }
    };
    return Promise.all(items.map(carry));
  };

  /** @type {(...values: Given[]) => void} */
  const log = (...values) => send({ op: "log", text: values.map(describe).join(" ") });

  /** @type {Record<string, ((first: Given, second: Given, ...rest: Given[]) => unknown) | Record<string, unknown>>} */
  const shared = {
    parallel,
    pipeline,
    log,
    console: new Proxy({}, { get: () => log }),
    fail: (reason) => send({ op: "fail", text: describe(reason) }),
    budget: {
      get total() {
        return total;
      },
      spent: () => spent[0],
      remaining: () => (total === null ? Infinity : Math.max(0, total - spent[1])),
    },
    sh: async (command, options = {}) => {
      const isList = Array.isArray(command) && command.length > 0;
      demand(
        typeof command === "string" || (isList && command.every((it) => typeof it === "string")),
        "sh() takes a command, as text or as a list of words",
      );
      demand(isObject(options), "the options of sh() must be an object");
      return call("sh", { command, options: { ...options, in: whereIn(options.in) } });
    },
    merge: async (receipt) => call("merge", { of: whereIn(receipt ?? null) }),
    setTimeout: (callback, delay, ...rest) => {
      const slept = call("sleep", { ms: Math.min(Math.max(Number(delay) || 0, 0), 2 ** 31) });
      const id = lastId;
      timers.set(id, callback);
      slept
        .then(() => timers.delete(id) && callback(...rest))
        .catch((error) => warn("a timer threw", error));
      return id;
    },
    clearTimeout: (id) => void timers.delete(id),
  };

  /** @type {(given: unknown) => unknown} */
  const asArguments = (given) => {
    try {
      return typeof given === "string" && /^\s*[[{]/.test(given) ? parse(given) : given;
    } catch {
      return given;
    }
  };

  /** @type {(script: Loaded, args: unknown, level: number) => Promise<unknown>} */
  const run = async ({ code, file, isBuiltin }, args, level) => {
    /** @type {string | undefined} */
    let current;
    /** @type {(op: string) => (prompt: Given, options: Given) => Promise<unknown>} */
    const start = (op) => (prompt, options) => {
      // Not `async`, which would keep two more promises for each call that waits.
      try {
        return callAgent(op, prompt, options ?? {});
      } catch (error) {
        return Promise.reject(error);
      }
    };
    /** @type {(op: string, prompt: Given, options: Given) => Promise<unknown>} */
    const callAgent = (op, prompt, options) => {
      demand(typeof prompt === "string" && prompt.trim(), `${op}() takes a prompt, as text`);
      demand(isObject(options), `the options of ${op}() must be an object`);
      const { schema = null, phase = current, ...rest } = options;
      demand(schema === null || isObject(schema), "`schema` must be a JSON Schema");
      const text = schema && stringify(schema);
      return call(op, { prompt, options: { ...rest, phase, schema: text, in: whereIn(rest.in) } });
    };
    const globals = {
      ...shared,
      args: asArguments(args),
      agent: start("agent"),
      delegate: start("delegate"),
      phase: (/** @type {Given} */ title) => {
        current = String(title);
        send({ op: "phase", text: current });
      },
      workflow: async (/** @type {Given} */ which, /** @type {unknown} */ itsArgs) => {
        demand(level === 0 || isBuiltin, "a workflow that another has called cannot call a third");
        const named = typeof which === "string" ? { name: which } : { path: which?.scriptPath };
        demand(
          typeof (named.name ?? named.path) === "string",
          "workflow() takes a name, or {scriptPath}",
        );
        return run(await call("load", named), itsArgs, level + 1);
      },
    };
    return compile(code, file)(globals)();
  };

  // A script must do the same when it is run again, and an agent's text must never become code.
  /** @type {(what: string) => Given} */
  const lacking = (what) =>
    function () {
      throw new Error(`a workflow has no ${what}`);
    };
  const noClock = lacking("clock: pass the time in `args`");
  const noEval = lacking("eval");
  const Clock = Date;
  Clock.now = noClock;
  globalThis.Date = Clock.prototype.constructor = new Proxy(Clock, {
    apply: noClock,
    construct: (target, given, kind) =>
      given.length === 0 ? noClock() : Reflect.construct(target, given, kind),
  });
  Math.random = lacking("random numbers: pass a seed in `args`, or use an item's index");
  for (const sample of [
    function () {},
    async function () {},
    function* () {},
    async function* () {},
  ]) {
    Object.defineProperty(Object.getPrototypeOf(sample), "constructor", { value: noEval });
  }
  noEval.prototype = Function.prototype;
  globalThis.eval = globalThis.Function = noEval;
  Reflect.deleteProperty(globalThis, "performance");

  return {
    resume(/** @type {string} */ text) {
      const message = parse(text);
      spent = message.spent;
      if (message.script) {
        total = message.total;
        run(message.script, message.args ?? undefined, 0)
          .then((value) => send({ op: "return", value }))
          .catch((error) => send({ op: "throw", text: describe(error), at: placeOf(error) }));
        return;
      }
      const { op, at, resolve, reject } = waiting.get(message.id);
      waiting.delete(message.id);
      if (message.error === undefined) return resolve(message.value);
      const error = Object.assign(new Error(message.error), { stack: `(${at})` });
      fromRuntime.set(error, op);
      reject(error);
    },
    take() {
      const messages = outbox;
      outbox = [];
      return messages;
    },
  };
};
