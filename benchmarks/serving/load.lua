-- Posts the bodies in a file in turn, with a new six-digit number in place of each one's 999999,
-- so that no request repeats, and with a new request ID. Arguments: the file, the first number, and the mean
-- pause in milliseconds.
local templates, sent, first = {}, 0, 0

function init(args)
  for body in io.lines(args[1]) do
    local headers = { ["Content-Type"] = "application/json", ["X-Request-ID"] = "THE-ID" }
    templates[#templates + 1] = { wrk.format("POST", nil, headers, body):match("^(.-)THE%-ID(.-)999999(.*)$") }
  end
  first = tonumber(args[2])
  local pause = tonumber(args[3])
  if pause > 0 then
    delay = function() return math.random(2 * pause) end
  end
end

function request()
  local template = templates[sent % #templates + 1]
  sent = sent + 1
  return template[1] .. first .. "-" .. sent .. template[2] .. (first + math.floor(sent / #templates)) .. template[3]
end

function done(summary, latency)
  local errors = summary.errors
  print(summary.duration, summary.requests, errors.status, errors.connect + errors.read + errors.write + errors.timeout,
        latency:percentile(50), latency:percentile(99))
end
