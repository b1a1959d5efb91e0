// QuickJS has no locale data. This is the part of `Intl` that scripts use to word a result, for
// American English. What it cannot do throws, so that nothing is formatted wrongly in silence.
() => {
  /** @type {(locale: any, options: any, known: string[]) => any} */
  const settle = (locale, options, known) => {
    const foreign = [locale ?? "en"].flat().find((name) => !/^en(-US)?$/i.test(name));
    const unknown = Object.keys(options ?? {}).find((name) => !known.includes(name));
    if (foreign ?? unknown) throw new RangeError(`a workflow's Intl has no ${foreign ?? unknown}`);
    return options ?? {};
  };

  /** @type {(locale: any, options: any) => {format: (value: number) => string}} */
  function NumberFormat(locale, options) {
    const known = ["style", "currency", "minimumFractionDigits", "maximumFractionDigits"];
    const { style, currency, ...digits } = settle(locale, options, known);
    const isMoney = style === "currency";
    if (isMoney ? currency !== "USD" : ![undefined, "decimal", "percent"].includes(style)) {
      throw new RangeError(`a workflow's Intl has no ${currency ?? style}`);
    }
    const usualMost = isMoney ? 2 : style === "percent" ? 0 : 3;
    const most =
      digits.maximumFractionDigits ?? Math.max(usualMost, digits.minimumFractionDigits ?? 0);
    const least = digits.minimumFractionDigits ?? (isMoney ? Math.min(2, most) : 0);
    return {
      format(value) {
        const size = Math.abs(Number(value) * (style === "percent" ? 100 : 1));
        const [whole, fraction = ""] = size.toFixed(most).split(".");
        const kept = fraction.replace(/0+$/, "").padEnd(least, "0");
        const number = whole.replace(/\B(?=(\d{3})+$)/g, ",") + (kept && `.${kept}`);
        return `${value < 0 ? "-" : ""}${isMoney ? "$" : ""}${number}${style === "percent" ? "%" : ""}`;
      },
    };
  }

  /** @type {(locale: any, options: any) => {compare: (a: string, b: string) => number}} */
  function Collator(locale, options) {
    const { numeric, sensitivity = "variant" } = settle(locale, options, [
      "numeric",
      "sensitivity",
    ]);
    /** Letters count first, then accents, and then case, with the lower first. */
    const keys = (/** @type {string} */ given) => {
      const padded = String(given).replace(/\d+/g, (run) =>
        numeric ? run.padStart(32, "0") : run,
      );
      const text = padded.normalize("NFD");
      const plain = text.replace(/\p{M}/gu, "");
      return [
        plain.toLowerCase(),
        ["accent", "variant"].includes(sensitivity) ? text.toLowerCase() : "",
        ["case", "variant"].includes(sensitivity) ? plain.replace(/\p{Ll}/gu, " ") : "",
      ].join("\0");
    };
    return { compare: (a, b) => Number(keys(a) > keys(b)) - Number(keys(a) < keys(b)) };
  }

  /** @type {(locale: any, options: any) => {format: (items: string[]) => string}} */
  function ListFormat(locale, options) {
    const word = settle(locale, options, ["type"]).type === "disjunction" ? "or" : "and";
    return {
      format: ([...items]) =>
        items.length < 3
          ? items.join(` ${word} `)
          : `${items.slice(0, -1).join(", ")}, ${word} ${items.at(-1)}`,
    };
  }

  Object.assign(globalThis, { Intl: { NumberFormat, Collator, ListFormat } });
  /** @type {(this: number, locale?: any, options?: any) => string} */
  Number.prototype.toLocaleString = function (locale, options) {
    return NumberFormat(locale, options).format(this);
  };
  /** @type {(this: string, other: string, locale?: any, options?: any) => number} */
  String.prototype.localeCompare = function (other, locale = "en", options = {}) {
    return Collator(locale, options).compare(this, other);
  };
};
