// The plain drivers, for the tests outside this package.

export { default as Database } from "better-sqlite3";
export { default as mysqlWithCallbacks } from "mysql2";
export { default as mysql } from "mysql2/promise";
export { default as pg } from "pg";
export { default as postgres } from "postgres";
