const { connect } = require("ackline");

test("a consumer is left running", async () => {
  const client = await connect("memory://");
  await client.subscribe("t", "s");
  await client.consume("t", "s", () => {});
});
