"""The processes in which toolchains run, and the cache. It knows nothing of cases or verdicts."""
