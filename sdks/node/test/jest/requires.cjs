require("ackline");

test("the package loads", () => {});
