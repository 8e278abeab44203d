-- wrk's script: goes round the sessions, each posting the next body of its path.
-- Arguments: a file with a line of tab-separated bodies for each path; the route; the number of
-- sessions; 1 if the session goes in the body; a tag for their ids; and the post to start at.
local paths, route, sessions, in_body, tag, sent = {}

function init(args)
  for line in io.lines(args[1]) do
    local bodies = {}
    for body in line:gmatch("[^\t]+") do bodies[#bodies + 1] = body end
    paths[#paths + 1] = bodies
  end
  route, sessions, in_body = args[2], tonumber(args[3]), args[4] == "1"
  tag, sent = args[5], tonumber(args[6])
end

function request()
  local player, turn = sent % sessions, math.floor(sent / sessions)
  sent = sent + 1
  local bodies = paths[player % #paths + 1]
  local body, session = bodies[(player * 37 + turn) % #bodies + 1], tag .. "-" .. player
  if in_body then body = '{"session":"' .. session .. '",' .. body:sub(2) end
  return "POST " .. route:gsub("{session}", session) .. " HTTP/1.1\r\nHost: " .. wrk.host
    .. "\r\nContent-Type: application/json\r\nContent-Length: " .. #body .. "\r\n\r\n" .. body
end

function done(summary, latency)
  local answered = (summary.requests - summary.errors.status) / summary.duration * 1e6
  io.write(string.format("result %f %f\n", answered, latency:percentile(50) / 1000))
end
