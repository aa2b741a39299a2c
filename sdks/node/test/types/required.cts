import ackline = require("ackline");

export const client: Promise<ackline.Client> = ackline.connect();
export const options: ackline.LeaseOptions = { limit: 1 };
