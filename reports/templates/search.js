// The cells' messages, and finding cells by their names, layers, defects and messages.

let storedMessages;
const messages = () => (storedMessages ??= JSON.parse($("#messages").textContent));
const messageNumbers = ({ row, runner }) => messages().rows[row.number][runner.column];

function messageOf(place, vector) {
  return messages().texts[messageNumbers(place)[vector ? vector.place + 1 : 0] ?? 0];
}

const plainly = (text) => text.toLowerCase().replace(/\s+/g, " ");
const searchText = (row) => (row.text ??= `${row.ops} ${row.id}`.toLowerCase());

// A test of a cell, or of one of its findings. Words may be anywhere in names and titles. In a
// message they must stand together, or "got nan" would find "expected nan, got 0".
function searchFor(query) {
  const words = plainly(query.replaceAll('"', "")).split(" ").filter(Boolean);
  if (words.length === 0) return () => true;
  const texts = (messages().plain ??= messages().texts.map(plainly));
  const whole = words.join(" ");
  const isPhrase = texts.some((text) => text.includes(whole));
  return (place, look, finding) => {
    const names = `${searchText(place.row)}-${place.runner.name.toLowerCase()}`;
    const layers = messages().names[messages().layers[cellId(place.row, place.runner)]] ?? "";
    const rest = words.filter((word) => !names.includes(word) && !layers.includes(word));
    const isTitled = ({ defect }) => rest.every((word) => defect.text.includes(word));
    if (rest.length === 0 || (finding ? [finding] : look.findings).some(isTitled)) return true;
    const numbers = messageNumbers(place);
    if (numbers.length === 0) return false;
    const span = words.slice(words.indexOf(rest[0]), words.lastIndexOf(rest.at(-1)) + 1);
    const phrase = isPhrase ? whole : span.join(" ");
    const says = (at) => texts[numbers[at]].includes(phrase);
    // The cell's own message may be that of a vector of another class, or of another defect.
    const isOwn = !look.worst && (!finding || finding.defect === look.defect);
    return (isOwn && says(0)) || (finding ?? look).vectors.some(({ place }) => says(place + 1));
  };
}
