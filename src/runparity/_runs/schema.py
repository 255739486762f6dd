"""The JSON schema of results.json. Run as a module, it prints the schema."""

import json

from runparity._api.records import FORMAT, Run


def results_schema() -> str:
    schema = Run.model_json_schema(mode="serialization")
    schema["properties"]["format"] = {"const": FORMAT}
    schema["required"] = ["format", *schema["required"]]
    header = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    return json.dumps(header | schema, indent=2)


if __name__ == "__main__":
    print(results_schema())
