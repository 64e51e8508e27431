integer:
  schema: {type: integer}
  good: [0, -1, 2.0, 9223372036854775807, null]
  bad: [1.5, "1", true, [1], {}, 9223372036854775808]
int32:
  schema: {type: integer, format: int32}
  good: [2147483647, -2147483648, 2147483648, -2147483649]
exclusive:
  schema: {type: number, minimum: 0, exclusiveMinimum: true, maximum: 1, exclusiveMaximum: true}
  good: [0.5]
  bad: [0, 1, -1, 2]
multiple:
  schema: {type: number, multipleOf: 0.1}
  good: [0.3, 7.7]
  bad: [0.35]
length:
  schema: {type: string, minLength: 2, maxLength: 3}
  good: [ab, 日本語]
  bad: [é, abcd]
  allowed: [[abcd, abcd], [abcd, abc]]
  refused: [[abcd, abcde]]
pattern:
  schema: {type: string, pattern: '^\d\s\w$'}
  good: ["1 a"]
  bad: ["٤ a", "1\u00a0a", "1 é", "1 a\n"]
quantity:
  schema: {x-kubernetes-int-or-string: true, anyOf: [{type: integer}, {type: string}], pattern: '^[0-9]+m$'}
  good: [5, 5m]
  bad: [0.5, "5", true, {}]
time:
  schema: {type: string, format: date-time}
  good: ["2030-01-31T12:00:00Z", "2030-01-31t12:00:00.5+02:00"]
  bad: ["2030-01-31", "2030-02-30T12:00:00Z", "2030-01-31T24:00:00Z", "2030-01-31T12:00:00", "2030-01-31 12:00:00Z", ""]
date:
  schema: {type: string, format: date}
  good: ["2028-02-29"]
  bad: ["2030-02-29", "20300101"]
bytes:
  schema: {type: string, format: byte}
  good: [YQ==, YR==]
  bad: [YQ, "a b", ""]
ipv4:
  schema: {type: string, format: ipv4}
  good: [192.0.2.1, 192.000.002.001]
  bad: [192.0.2.256, "192.0.2", "2001:db8::1"]
ipv6:
  schema: {type: string, format: ipv6}
  good: ["2001:db8::1"]
  bad: [192.0.2.1, "2001:::1"]
cidr:
  schema: {type: string, format: cidr}
  good: [192.0.2.1/24, "2001:db8::/64"]
  bad: [192.0.2.0, 192.0.2.0/33]
unknownFormat:
  schema: {type: string, format: moonbeam}
  good: [anything]
counts:
  schema: {type: object, minProperties: 1, maxProperties: 2, additionalProperties: {type: array, minItems: 1, maxItems: 2, items: {type: string}}}
  good: [{a: [x, x]}, {a: [x], b: [x], c: null}]
  bad: [{}, {a: null}, {a: []}, {a: [x, x, x]}, {a: [null]}, {a: [x], b: [x], c: [x]}]
  allowed: [[{a: []}, {a: [], b: [x]}]]
  refused: [[{a: []}, {b: []}]]
branches:
  schema:
    type: object
    properties: {a: {type: integer}, b: {type: integer}, c: {type: integer}}
    oneOf: [{required: [a]}, {required: [b]}]
    anyOf: [{properties: {a: {minimum: 5}}}, {required: [c]}]
    allOf: [{properties: {c: {maximum: 9}}}]
    not: {required: [b, c]}
  good: [{a: 5}, {a: 1, c: 9}, {b: 1}]
  bad: [{}, {a: 5, b: 1}, {a: 1}, {a: 5, c: 10}, {b: 1, c: 1}]
open:
  schema: {type: object, x-kubernetes-preserve-unknown-fields: true, properties: {closed: {type: object}}}
  good: [{a: {b: 1}}, {closed: {}}]
  bad: [{closed: {b: 1}}]
defaults:
  schema: {type: object, required: [a], properties: {a: {type: string, default: x}, b: {type: string}}, x-kubernetes-validations: [{rule: "self.a == 'x'"}]}
  good: [{}, {a: null}]
  bad: [{a: z}, {c: z}]
set:
  schema: {type: array, maxItems: 9, x-kubernetes-list-type: set, items: {type: integer}}
  good: [[1, 2]]
  bad: [[1, 2, 1]]
  allowed: [[[1, 1], [2, 2]]]
  refused: [[[1], [1, 1]]]
keyed:
  schema:
    type: array
    maxItems: 9
    x-kubernetes-list-type: map
    x-kubernetes-list-map-keys: [k]
    items:
      type: object
      required: [k]
      properties:
        k: {type: integer}
        size: {type: integer, maximum: 5}
        fixed: {type: integer, x-kubernetes-validations: [{rule: self == oldSelf}]}
  good: [[{k: 1}, {k: 2, fixed: 1}]]
  bad: [[{k: 1}, {k: 1, size: 1}]]
  allowed:
    - [[{k: 1, size: 6}], [{k: 2}, {k: 1, size: 6}]]
    - [[{k: 1, fixed: 1}], [{k: 2, fixed: 2}]]
  refused:
    - [[{k: 1, size: 6}], [{k: 2, size: 6}]]
    - [[{k: 1, fixed: 1}], [{k: 2}, {k: 1, fixed: 2}]]
atomic:
  schema: {type: array, maxItems: 9, items: {type: integer, maximum: 5, x-kubernetes-validations: [{rule: self != 3}]}}
  allowed: [[[6], [6]], [[3], [3]]]
  refused: [[[6], [6, 1]], [[3], [3, 1]]]
fixedSet:
  schema: {type: array, maxItems: 9, x-kubernetes-list-type: set, items: {type: integer}, x-kubernetes-validations: [{rule: self == oldSelf}]}
  allowed: [[[1, 2], [2, 1]]]
  refused: [[[1, 2], [1, 3]]]
rising:
  schema: {type: integer, x-kubernetes-validations: [{rule: self > oldSelf}]}
  good: [1]
  allowed: [[1, 2], [null, 1]]
  refused: [[1, 1]]
ruleSize:
  schema: {type: string, x-kubernetes-validations: [{rule: size(self) <= 2}, {rule: self.size() > 1}]}
  good: [éé]
  bad: [é, abc]
ruleRegex:
  schema:
    type: string
    maxLength: 9
    x-kubernetes-validations:
      - rule: "!self.matches('^\\\\d') && self.find('\\\\w+') != 'ab' && self.findAll('\\\\d').size() < 2"
  good: [٤٤, a1]
  bad: ["1", éab, a11]
ruleError:
  schema: {type: object, properties: {a: {type: string, maxLength: 9}}, x-kubernetes-validations: [{rule: "int(self.a.split(' ')[1]) > 0"}]}
  good: [{a: x 1}]
  bad: [{}, {a: x}, {a: x y}, {a: x 0}]
  allowed: [[{a: x 0}, {a: x 0}]]
  refused: [[{a: x y}, {a: x y}]]
ruleErrorInLoop:
  schema:
    type: array
    maxItems: 9
    items: {type: object, properties: {a: {type: integer}}}
    x-kubernetes-validations: [{rule: "self.exists(x, x.a == 1)"}, {rule: "!self.all(x, x.a == 1)"}]
  good: [[{}, {a: 1}, {a: 2}]]
  bad: [[{}, {a: 1}], [{}, {a: 2}]]
ruleNames:
  schema:
    type: object
    properties: {a-b: {type: integer}, namespace: {type: integer}}
    x-kubernetes-validations: [{rule: self.a__dash__b < self.__namespace__}]
  good: [{a-b: 1, namespace: 2}]
  bad: [{a-b: 2, namespace: 2}]
ruleTypes:
  schema:
    type: object
    properties: {wait: {type: string, format: date-time}, share: {type: number}, memory: {type: string, maxLength: 9}}
    x-kubernetes-validations:
      - rule: "!has(self.wait) || self.wait < timestamp('2030-01-01T00:00:00Z')"
      - rule: "!has(self.share) || self.share / 2.0 == 0.5"
      - rule: "!has(self.memory) || quantity(self.memory).isLessThan(quantity('1Gi'))"
  good: [{wait: "2030-01-01T01:00:00+02:00"}, {share: 1}, {memory: 1G}]
  bad: [{wait: "2030-01-01T01:00:00Z"}, {share: 2}, {memory: 2G}]
