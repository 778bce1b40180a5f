// Eclipse Tahu's codec. Reads {decode: [hex], encode: [payload]} and answers in kind.
const codec = require("sparkplug-payload").get("spBv1.0");
const asked = JSON.parse(require("fs").readFileSync(0));
const plain = (key, value) => (value && value.toNumber ? value.toNumber() : value);
const decode = (asked.decode || []).map((hex) => codec.decodePayload(Buffer.from(hex, "hex")));
const encode = (asked.encode || []).map((payload) => Buffer.from(codec.encodePayload(payload)).toString("hex"));
console.log(JSON.stringify({ decode, encode }, plain));
