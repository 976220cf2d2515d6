dnl While the filter is down, mail passes unfiltered. With F=T after the socket, senders try later.
INPUT_MAIL_FILTER(`ubefilter', `S=unix:/run/ubefilter/milter.sock, T=S:30s;R:30s')dnl
