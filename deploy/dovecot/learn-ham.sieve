# Runs when a user moves or copies a message out of Junk.
require ["copy", "environment", "imapsieve", "regex", "variables", "vnd.dovecot.pipe"];

# Deleting spam, or sorting it into another folder of spam, does not make it good mail.
# The names match at any level and in any case of ASCII; other letters need their own case.
set "trash" "trash|bin|deleted( ?(items|messages))?|expunged|papierkorb|gelöscht(e (elemente|objekte))?|corbeille|(É|é)léments supprimés|papelera|elementos eliminados|cestino|lixeira|prullenbak|verwijderde items|papperskorg|kosz|(К|к)орзина|(У|у)даленные|已删除(邮件)?|ゴミ箱|ごみ箱";
set "junk" "(junk|spam|bulk)([-_ ]?(e-?)?mail|box)?|(caught|probably|almost[-_ ]?certainly)[-_ ]?spam|quarantine|spamverdacht|indésirables|courrier indésirable|pourriel|correo no deseado|posta indesiderata|lixo eletrônico|ongewenste e-?mail|skräppost|(С|с)пам|垃圾邮件|迷惑メール";

if not environment :regex "imap.mailbox" "(^|[./])(${trash}|${junk})([-_ ]?[0-9]+)?([./]|$)" {
  pipe :copy :try "ubefilter-learn" ["ham"];
}
