const assert = require("node:assert");
const { seconds } = require("parse");

assert.equal(seconds("1h30m"), 5400);
console.log("1 test passed");
