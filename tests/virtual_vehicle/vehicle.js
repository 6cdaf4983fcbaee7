// node vehicle.js SETTINGS: runs vda-5050-lib's virtual vehicle until its input closes.
// It prints its own state as a line of JSON at each change, and merges each line of input into that state.
const { createInterface } = require("node:readline");
const { AgvController, VirtualAgvAdapter } = require("vda-5050-lib");

const { broker, name, position, speed } = JSON.parse(process.argv[2]);
const [manufacturer, serialNumber] = name.split("/");

class Vehicle extends AgvController {
  onStateChanged() {
    console.log(JSON.stringify({ ...this.currentState, printedAt: Date.now() / 1000 }));
  }
}

const vehicle = new Vehicle(
  { manufacturer, serialNumber },
  { interfaceName: "uagv", vdaVersion: "2.0.0", transport: { brokerUrl: broker, reconnectPeriod: 200 } },
  { agvAdapterType: VirtualAgvAdapter, publishVisualizationInterval: 100 },
  { initialPosition: { lastNodeId: "", ...position }, vehicleSpeed: speed, tickRate: 25 },
);

// The library gives up if its first connection is refused.
const start = () => vehicle.start().catch(() => setTimeout(start, 200));

start();
createInterface({ input: process.stdin })
  .on("line", (line) => vehicle.updatePartialState(JSON.parse(line), true))
  .on("close", () => process.exit());
