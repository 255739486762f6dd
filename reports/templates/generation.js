// The texts that PyTorch and the runtime write.

function generationPart({ vectors, parting }) {
  const found = vectors.find((vector) => vector.generation)?.generation;
  if (!found) return null;
  const steps = found.kl.map((kl, step) => [step, figure(kl)]);
  return h(
    "section",
    { "aria-label": "Generated text" },
    h("h3", {}, "Generated text"),
    h("p", {}, parting),
    [quiet("PyTorch"), block(found.expected), quiet("The runtime"), block(found.actual)],
    h(
      "details",
      {},
      h("summary", {}, "KL divergence by token, after PyTorch's tokens"),
      listing(["Token", "Nats"], steps, "numbers"),
    ),
  );
}
