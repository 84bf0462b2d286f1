// Addresses within the page, such as #/topic?name=orders.

/** Leaves out what is empty. */
export function query(parameters) {
  const given = Object.entries(parameters).filter(([, value]) => (value ?? "") !== "");
  return given.length ? `?${new URLSearchParams(given)}` : "";
}

export function link(view, parameters = {}) {
  return `#/${view}${query(parameters)}`;
}

export function currentRoute() {
  const [, name, rest] = location.hash.match(/^#?\/?([^?]*)(.*)$/s);
  return { name: name || "overview", parameters: Object.fromEntries(new URLSearchParams(rest)) };
}

/** Changes the address without opening its view again. `method` is one of `history`'s two. */
export function remember(method, view, parameters) {
  const address = link(view, parameters);
  if (address !== location.hash) history[method](null, "", address);
}
