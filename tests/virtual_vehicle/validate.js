// node validate.js: checks messages with the validators that vda-5050-lib has for version 2.0.
// It reads a JSON list of [topic, message], and prints a JSON list with the fault of each, or null.
const { readFileSync } = require("node:fs");
const { Client } = require("vda-5050-lib");

// The client is never started, so it connects to nothing.
const client = new Client({ interfaceName: "uagv", vdaVersion: "2.0.0", transport: { brokerUrl: "mqtt://127.0.0.1" } });

function fault([topic, message]) {
  try {
    client.validateTopicObject(topic, message, "2.0.0");
    return null;
  } catch (error) {
    return error.message;
  }
}

console.log(JSON.stringify(JSON.parse(readFileSync(0, "utf8")).map(fault)));
