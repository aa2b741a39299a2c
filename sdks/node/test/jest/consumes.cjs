const { connect } = require("ackline");

test("a message is consumed", async () => {
  const client = await connect("memory://");
  await client.subscribe("t", "s");
  await client.publish("t", { item: "teapot" });
  const handler = jest.fn();
  await (await client.consume("t", "s", handler, { exitOnEmpty: true })).join();
  expect(handler.mock.calls[0][0].payload).toEqual(Buffer.from('{"item":"teapot"}'));
  await client.close();
});
